package main

import (
	"context"
	"database/sql"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	_ "modernc.org/sqlite"

	"github.com/tenantcache/tenantcache/cache"
)

//go:embed schema.sql
var schema string

// store is the source of truth. Its readers have the form of cache loaders.
type store struct{ db *sql.DB }

// named is a tenant, a user or a role.
type named[ID any] struct {
	ID   ID     `json:"id"`
	Name string `json:"name"`
}

type role = named[string]

type section struct {
	Title string   `json:"title"`
	Items []string `json:"items"`
}

// openStore makes a database with the sample data in dir.
func openStore(ctx context.Context, dir string) (*store, error) {
	// A write transaction takes its lock at once, and so waits its turn instead
	// of failing halfway.
	const options = "?_txlock=immediate&_pragma=busy_timeout(10000)&_pragma=journal_mode(WAL)&_pragma=foreign_keys(1)"
	db, err := sql.Open("sqlite", "file:"+url.PathEscape(filepath.Join(dir, "admin.db"))+options)
	if err != nil {
		return nil, err
	}
	db.SetMaxOpenConns(8)
	s := &store{db}
	if err := s.transact(ctx, func(tx *sql.Tx) error {
		_, err := tx.ExecContext(ctx, schema)
		return err
	}); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (s *store) transact(ctx context.Context, write func(*sql.Tx) error) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit
	if err := write(tx); err != nil {
		return err
	}
	return tx.Commit()
}

// list returns the rows of a query of two columns, an id and a name.
func list[ID any](ctx context.Context, db *sql.DB, query string, args ...any) ([]named[ID], error) {
	rows, err := db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	all := []named[ID]{}
	for rows.Next() {
		var row named[ID]
		if err := rows.Scan(&row.ID, &row.Name); err != nil {
			return nil, err
		}
		all = append(all, row)
	}
	return all, rows.Err()
}

// absent turns a missing row into the error that the cache remembers.
func absent(err error) error {
	if errors.Is(err, sql.ErrNoRows) {
		return cache.ErrNotFound
	}
	return err
}

type tenantInfo struct {
	named[cache.Tenant]
	Users []named[int64] `json:"users"`
	Roles []role         `json:"roles"`
}

func (s *store) tenants(ctx context.Context) ([]named[cache.Tenant], error) {
	return list[cache.Tenant](ctx, s.db, `SELECT id, name FROM tenants ORDER BY id`)
}

// directory returns every tenant with its users and roles.
func (s *store) directory(ctx context.Context) ([]tenantInfo, error) {
	tenants, err := s.tenants(ctx)
	if err != nil {
		return nil, err
	}
	all := make([]tenantInfo, len(tenants))
	for i, t := range tenants {
		all[i].named = t
		if all[i].Users, err = list[int64](ctx, s.db, `SELECT id, name FROM users WHERE tenant = ? ORDER BY id`, t.ID); err != nil {
			return nil, err
		}
		if all[i].Roles, err = list[string](ctx, s.db, `SELECT id, name FROM roles WHERE tenant = ? ORDER BY id`, t.ID); err != nil {
			return nil, err
		}
	}
	return all, nil
}

func (s *store) userRoles(ctx context.Context, t cache.Tenant, user int64) ([]role, error) {
	if err := s.db.QueryRowContext(ctx, `SELECT 1 FROM users WHERE tenant = ? AND id = ?`, t, user).Scan(new(int)); err != nil {
		return nil, absent(err)
	}
	return list[string](ctx, s.db, `
		SELECT r.id, r.name FROM user_roles u JOIN roles r ON r.tenant = u.tenant AND r.id = u.role
		WHERE u.tenant = ? AND u.user = ? ORDER BY r.id`, t, user)
}

func (s *store) menus(ctx context.Context, t cache.Tenant, roles []role) ([]section, error) {
	held, err := json.Marshal(roles)
	if err != nil {
		return nil, err
	}
	rows, err := list[string](ctx, s.db, `
		SELECT section, item FROM menus
		WHERE tenant = ? AND role IN (SELECT value ->> 'id' FROM json_each(?))
		GROUP BY section, item ORDER BY section, item`, t, string(held))
	sections := []section{}
	for i, row := range rows {
		if i == 0 || row.ID != rows[i-1].ID {
			sections = append(sections, section{Title: row.ID})
		}
		last := &sections[len(sections)-1]
		last.Items = append(last.Items, row.Name)
	}
	return sections, err
}

func (s *store) config(ctx context.Context, t cache.Tenant, key string) (value string, err error) {
	err = s.db.QueryRowContext(ctx, `SELECT value FROM config WHERE tenant = ? AND key = ?`, t, key).Scan(&value)
	return value, absent(err)
}

func (s *store) dictionary(ctx context.Context, t cache.Tenant, name string) ([]named[string], error) {
	labels, err := list[string](ctx, s.db, `SELECT code, label FROM dictionaries WHERE tenant = ? AND name = ? ORDER BY code`, t, name)
	if err == nil && len(labels) == 0 {
		return nil, cache.ErrNotFound
	}
	return labels, err
}

// setRole grants or revokes a role. Doing either twice is harmless.
func (s *store) setRole(ctx context.Context, t cache.Tenant, user int64, role string, held bool) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		err := tx.QueryRowContext(ctx, `SELECT 1 FROM roles WHERE tenant = ? AND id = ?`, t, role).Scan(new(int))
		if err != nil {
			return fmt.Errorf("role %q: %w", role, absent(err))
		}
		change := `DELETE FROM user_roles WHERE tenant = ? AND user = ? AND role = ?`
		if held {
			change = `INSERT INTO user_roles VALUES (?, ?, ?) ON CONFLICT DO NOTHING`
		}
		_, err = tx.ExecContext(ctx, change, t, user, role)
		return err
	})
}

func (s *store) setConfig(ctx context.Context, t cache.Tenant, key, value string) error {
	_, err := s.db.ExecContext(ctx, `INSERT OR REPLACE INTO config VALUES (?, ?, ?)`, t, key, value)
	return err
}

func (s *store) setLabel(ctx context.Context, t cache.Tenant, name, code, label string) error {
	_, err := s.db.ExecContext(ctx, `INSERT OR REPLACE INTO dictionaries VALUES (?, ?, ?, ?)`, t, name, code, label)
	return err
}

// saveMessages skips messages that are saved already.
func (s *store) saveMessages(ctx context.Context, t cache.Tenant, messages []message) error {
	return s.transact(ctx, func(tx *sql.Tx) error {
		for _, m := range messages {
			if _, err := tx.ExecContext(ctx, `
				INSERT INTO messages (tenant, id, user, text) VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING`,
				t, m.ID, m.User, m.Text); err != nil {
				return err
			}
		}
		return nil
	})
}

// messages returns the last 50 that were saved, oldest first.
func (s *store) messages(ctx context.Context, t cache.Tenant) (messages []message, err error) {
	var rows []byte
	if err := s.db.QueryRowContext(ctx, `
		SELECT json_group_array(json_object('id', id, 'user', user, 'text', text) ORDER BY seq)
		FROM (SELECT * FROM messages WHERE tenant = ? ORDER BY seq DESC LIMIT 50)`, t).Scan(&rows); err != nil {
		return nil, err
	}
	err = json.Unmarshal(rows, &messages)
	return messages, err
}
