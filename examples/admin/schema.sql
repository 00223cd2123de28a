CREATE TABLE tenants (id TEXT PRIMARY KEY, name TEXT NOT NULL);

CREATE TABLE users (
    tenant TEXT NOT NULL REFERENCES tenants, id INTEGER NOT NULL, name TEXT NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE TABLE roles (
    tenant TEXT NOT NULL REFERENCES tenants, id TEXT NOT NULL, name TEXT NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE TABLE user_roles (
    tenant TEXT NOT NULL, user INTEGER NOT NULL, role TEXT NOT NULL,
    PRIMARY KEY (tenant, user, role),
    FOREIGN KEY (tenant, user) REFERENCES users,
    FOREIGN KEY (tenant, role) REFERENCES roles
);
-- A row shows one item to the holders of one role.
CREATE TABLE menus (
    tenant TEXT NOT NULL, role TEXT NOT NULL, section TEXT NOT NULL, item TEXT NOT NULL,
    FOREIGN KEY (tenant, role) REFERENCES roles
);
CREATE TABLE config (
    tenant TEXT NOT NULL REFERENCES tenants, key TEXT NOT NULL, value TEXT NOT NULL,
    PRIMARY KEY (tenant, key)
);
CREATE TABLE dictionaries (
    tenant TEXT NOT NULL REFERENCES tenants, name TEXT NOT NULL, code TEXT NOT NULL, label TEXT NOT NULL,
    PRIMARY KEY (tenant, name, code)
);
CREATE TABLE messages (
    seq INTEGER PRIMARY KEY,
    tenant TEXT NOT NULL REFERENCES tenants, id TEXT NOT NULL, user INTEGER NOT NULL, text TEXT NOT NULL,
    UNIQUE (tenant, id)
);
CREATE INDEX messages_in_order ON messages (tenant, seq);

-- Sample data. User ids and role ids repeat from tenant to tenant.
INSERT INTO tenants VALUES ('acme', 'Acme Corporation'), ('globex', 'Globex <R&D>'), ('nord', 'Nørd Møbler');

INSERT INTO users VALUES
    ('acme', 100, 'Alice'), ('acme', 101, 'Bob'), ('acme', 102, 'Carol'),
    ('globex', 100, 'Дмитрий'), ('globex', 101, 'Erin'),
    ('nord', 100, 'Freja'), ('nord', 101, 'Søren');

INSERT INTO roles SELECT id, column1, column2 FROM tenants,
    (VALUES ('staff', 'Staff'), ('finance', 'Finance'), ('admin', 'Administrator'));

INSERT INTO user_roles VALUES
    ('acme', 100, 'staff'), ('acme', 100, 'finance'), ('acme', 100, 'admin'),
    ('acme', 101, 'staff'), ('acme', 101, 'finance'), ('acme', 102, 'staff'),
    ('globex', 100, 'staff'), ('globex', 101, 'staff'), ('globex', 101, 'admin'),
    ('nord', 100, 'finance'), ('nord', 101, 'admin');

INSERT INTO menus VALUES
    ('acme', 'staff', 'Work', 'Orders'), ('acme', 'staff', 'Work', 'Customers'),
    ('globex', 'staff', 'Work', 'Experiments'), ('globex', 'staff', 'Work', 'Samples'),
    ('nord', 'staff', 'Work', 'Catalogue'), ('nord', 'staff', 'Work', 'Deliveries');
INSERT INTO menus SELECT id, column1, column2, column3 FROM tenants, (VALUES
    ('finance', 'Finance', 'Invoices'), ('finance', 'Finance', 'Payroll'),
    ('admin', 'System', 'Users'), ('admin', 'System', 'Roles'), ('admin', 'System', 'Audit log'));

INSERT INTO config VALUES
    ('acme', 'currency', 'USD'), ('globex', 'currency', 'EUR'), ('nord', 'currency', 'DKK');

INSERT INTO dictionaries VALUES
    ('acme', 'status', 'open', 'Open'), ('acme', 'status', 'done', 'Shipped'),
    ('globex', 'status', 'open', 'Running'), ('globex', 'status', 'done', 'Published'),
    ('nord', 'status', 'open', 'Åben'), ('nord', 'status', 'done', 'Leveret');
