// Everything from the server reaches the page as text nodes, never as markup.

const tiers = { memory: "memory", redis: "Redis", loader: "database" };
const $ = (selector, root = document) => root.querySelector(selector);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function duration(ns) {
  if (ns < 1e6) return `${(ns / 1e3).toFixed(1)} µs`;
  return ns < 1e9 ? `${(ns / 1e6).toFixed(1)} ms` : `${(ns / 1e9).toFixed(2)} s`;
}

async function api(method, path, body) {
  const response = await fetch("api/" + path.map(encodeURIComponent).join("/"), { method, body: JSON.stringify(body) });
  const value = await response.json();
  if (!response.ok) throw new Error(value.error);
  return value;
}

const tenants = await api("GET", ["tenants"]);
let nodes = await api("GET", ["nodes"]);
let held = []; // ids of the chosen user's roles
let changing = false;

const tenant = () => tenants[$("#tenant").selectedIndex];
const user = () => tenant().users[$("#user").selectedIndex];
const userName = (id) => tenant().users.find((u) => u.id === id)?.name ?? `User ${id}`;
const connected = () => nodes.find((n) => !n.cut) ?? nodes[0];
const tenantPath = (n, ...rest) => ["nodes", n.node, "tenants", tenant().id, ...rest];
const userPath = (n, ...rest) => tenantPath(n, "users", user().id, ...rest);

// Polling

const polls = [];
const troubles = new Map();
let era = 0;

// poll shows what load gives, again and again, with one request in flight.
function poll(every, load, show) {
  let timer;
  async function run() {
    clearTimeout(timer);
    const asked = era;
    try {
      const value = await load();
      if (asked !== era) return;
      show(value);
      troubles.delete(run);
    } catch (error) {
      if (asked !== era) return;
      troubles.set(run, error instanceof TypeError ? "The demo does not answer. Is it still running?" : error.message);
    }
    $("#trouble").textContent = [...new Set(troubles.values())].join(" · ");
    $("#trouble").hidden = troubles.size === 0;
    timer = setTimeout(run, every);
  }
  polls.push(run);
}

// refresh asks again at once, and drops the answers to earlier requests.
function refresh() {
  era++;
  for (const run of polls) run();
}

// update rebuilds a list only if its data changed, which keeps focus and selection.
function update(list, data, build) {
  const shown = JSON.stringify(data);
  if (list.shown === shown) return;
  list.shown = shown;
  list.replaceChildren(...build());
  list.scrollTop = list.scrollHeight;
}

function say(kind, text) {
  Object.assign($("#outcome"), { className: kind, textContent: text });
}

const complain = (error) => say("failed", error.message);

// Nodes

const cards = nodes.map((n, i) => {
  const card = $("#node").content.firstElementChild.cloneNode(true);
  card.id = `node${n.node}`;
  $("h2", card).textContent = `Node ${n.node}`;
  $(".link", card).onclick = () => setLink(n, nodes[i].cut ? "reconnect" : "cut").then(refresh, complain);
  $("#nodes").append(card);
  poll(500, () => api("GET", userPath(n, "menus")), (answer) => showMenus(card, answer));
  return card;
});

async function setLink(n, action) {
  showNodes(await api("POST", ["nodes", n.node, action]));
}

function showMenus(card, { value, source, tookNs }) {
  Object.assign($(".source", card), { className: `source ${source}`, textContent: tiers[source] });
  $(".took", card).textContent = duration(tookNs);
  update($(".menus", card), value, () => value.flatMap((section) => [
    element("dt", {}, section.title),
    element("dd", {}, ...section.items.map((item) => element("span", {}, item))),
  ]));
  const history = $(".history", card);
  history.append(element("i", { className: source, title: `${tiers[source]}, ${duration(tookNs)}` }));
  if (history.children.length > 30) history.firstChild.remove();
}

function showNodes(now) {
  nodes = now;
  nodes.forEach(({ cut, leased, reads }, i) => {
    const card = cards[i];
    card.classList.toggle("cut", cut);
    card.classList.toggle("leased", leased);
    $(".state", card).textContent = cut ? (leased ? "cut off, lease running" : "cut off, lease ended") : (leased ? "holds a lease" : "no lease");
    update($(".link", card), cut, () => [cut ? "Reconnect" : "Cut off"]);
    const total = reads.memory + reads.redis + reads.loader;
    $(".rate", card).textContent = total ? `${Math.floor(100 * (total - reads.loader) / total)}%` : "";
    // A miss may be answered by another node's load, so it need not reach the database.
    for (const [source, name] of Object.entries({ ...tiers, loader: "misses" })) {
      $(`.shares .${source}`, card).style.flexGrow = reads[source];
      $(`.legend .${source}`, card).textContent = `${name} ${reads[source]}`;
    }
  });
  const last = nodes.at(-1);
  $("#experiment").disabled = changing || held.length === 0 || last.cut || !last.leased || connected() === last;
}

poll(250, () => api("GET", ["nodes"]), showNodes);

// Roles

function showRoles() {
  update($("#roles"), [tenant().id, held, changing], () => tenant().roles.map((role) => {
    const has = held.includes(role.id);
    const verb = has ? "Revoke" : "Grant";
    const button = element("button", { disabled: changing, value: role.id, ariaLabel: `${verb} ${role.name}` }, verb);
    button.onclick = () => change(role, !has);
    return element("li", { className: has ? "held" : "" }, element("bdi", {}, role.name), button);
  }));
  showNodes(nodes);
}

poll(1000, () => api("GET", userPath(connected(), "roles")), ({ value }) => {
  held = value.map((role) => role.id);
  showRoles();
});

async function change(role, grant, cutFirst) {
  const writer = connected();
  const path = userPath(writer, "roles", role.id);
  changing = true;
  showRoles();
  say("waiting", "…");
  try {
    if (cutFirst) await setLink(cutFirst, "cut");
    const absent = nodes.filter((n) => n.cut && n.leased && n !== writer).map((n) => `node ${n.node}`);
    say("waiting", `${grant ? "Granting" : "Revoking"} ${role.name} on node ${writer.node}…` + (absent.length === 0 ? "" :
      ` No answer can come from ${absent.join(" or ")}, so the call waits for the lease to run out, at most ${writer.leaseMs / 1000} s.`));
    const { confirmed, tookNs } = await api(grant ? "PUT" : "DELETE", path);
    if (confirmed) say("done", `${grant ? "Granted" : "Revoked"} ${role.name} in ${duration(tookNs)}. No node serves the old menus now.`);
    else say("failed", "The change is saved, but not every node has confirmed it. The cache keeps trying.");
  } catch (error) {
    complain(error);
  }
  changing = false;
  refresh();
}

$("#experiment").onclick = () => change(tenant().roles.find((role) => held.includes(role.id)), false, nodes.at(-1));

// Chat and who is online

poll(1000, () => api("GET", tenantPath(connected(), "chat")), ({ saved, queued }) => {
  $("#queued").textContent = queued ? `${queued} queued in Redis` : "";
  update($("#messages"), saved, () => saved.map((m) =>
    element("li", {}, element("bdi", { className: "name" }, userName(m.user)), element("bdi", {}, m.text))));
});

poll(3000, () => api("PUT", userPath(connected(), "online")), ({ users, everyone }) => {
  $("#online").replaceChildren(...users.map((id) => element("li", {}, userName(id))));
  $("#everyone").textContent = `${everyone} across all tenants`;
});

$("#compose").onsubmit = async (event) => {
  event.preventDefault();
  const text = $("#text").value;
  $("#text").value = "";
  try {
    await api("POST", userPath(connected(), "chat"), { text });
    refresh();
  } catch (error) {
    $("#text").value ||= text;
    complain(error);
  }
};

// Choosing a tenant and a user

function chooseTenant() {
  $("#user").replaceChildren(...tenant().users.map((u) => new Option(`${u.name} (${u.id})`, u.id)));
  refresh();
}

$("#tenant").append(...tenants.map((t) => new Option(t.name, t.id)));
$("#tenant").onchange = chooseTenant;
$("#user").onchange = refresh;
chooseTenant();
