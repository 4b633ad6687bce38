"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const items = data.items, root = items[0];
const [canvas, scene, search] = ["canvas", "scene", "search"].map(id => document.getElementById(id));
const GAP = 26, PADDING = 14, HEADING = 22, LINE = 15;
const camera = {x: 0, y: 0, zoom: 1};
let selected = null, matches = [], matchNumber = -1, step = -1;

items.forEach((item, id) => {
  item.id = id;
  item.parent = items[item.parent] ?? null;
  item.members = item.members?.map(member => items[member]);
  item.inputs = item.inputs?.map(input => items[input]);
  item.text = item.mark ? [...item.lines, item.mark] : item.lines;
});
root.open = true;
const backward = data.backward.map(id => items[id]);
backward.forEach((op, turn) => {
  for (let item = op; item; item = item.parent) item.turn ??= turn;
});

// Layout: each open group ranks its own members, and then counts as one box in the group around it.

function around(item) {
  return item ? [...around(item.parent), item] : [];
}

function boxOf(op) {
  return around(op).find(item => !item.open);
}

function visibleEdges() {
  const edges = new Map();
  for (const op of backward) {
    const end = boxOf(op);
    for (const start of op.inputs.map(boxOf)) {
      if (start !== end) edges.set(`${start.id} ${end.id}`, [start, end]);
    }
  }
  return [...edges.values()];
}

const ruler = document.createElement("canvas").getContext("2d");
function textWidth(text, font) {
  ruler.font = `${font} system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

function measure(item, users) {
  const titleWidth = textWidth(item.title, "600 13px") + 2 * PADDING;
  if (!item.open) {
    item.width = Math.max(titleWidth, ...item.text.map(line => textWidth(line, "11px") + 2 * PADDING));
    item.height = 28 + LINE * item.text.length;
    return;
  }
  const rows = [];  // from the bottom, so that each member sits just above its first use
  for (const member of item.members.toReversed()) {
    measure(member, users);
    member.row = Math.max(0, ...(users.get(member) ?? []).map(user => (user.row ?? 0) + 1));
    (rows[member.row] ??= []).push(member);
  }
  const rowWidth = row => row.reduce((sum, member) => sum + member.width + GAP, -GAP);
  item.width = Math.max(titleWidth + 16, ...rows.flatMap(row => rowWidth(row) + 2 * PADDING));
  let rise = PADDING;
  for (const row of rows.filter(Boolean)) {
    const pull = member => (users.get(member) ?? []).reduce((sum, user, _, all) => sum + (user.left + user.width / 2) / all.length, 0);
    const height = Math.max(...row.map(member => member.height));
    let left = (item.width - rowWidth(row)) / 2;
    for (const member of row.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(member, {left, rise: rise + (height + member.height) / 2});
      left += member.width + GAP;
    }
    rise += height + GAP;
  }
  item.height = rise - GAP + PADDING + HEADING;
}

function place(item, x, y) {
  Object.assign(item, {x, y});
  return [item, ...(item.open ? item.members.flatMap(member => place(member, x + member.left, y + item.height - member.rise)) : [])];
}

function layOut(edges) {
  const users = new Map();
  for (const ends of edges) {
    const [starts, finishes] = ends.map(around), level = starts.findIndex((item, depth) => item !== finishes[depth]);
    if (!users.has(starts[level])) users.set(starts[level], []);
    users.get(starts[level]).push(finishes[level]);
  }
  measure(root, users);
  return place(root, 0, 0).slice(1);
}

// Drawing

function add(parent, tag, attributes = {}, text = "") {
  const element = parent.appendChild(document.createElementNS(parent.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return element;
}

function drawEdge(start, end, boxes) {
  const [x1, y1, x2, y2] = [start.x + start.width / 2, start.y + start.height, end.x + end.width / 2, end.y];
  const between = boxes.filter(box => !box.open && box.y >= y1 && box.y + box.height <= y2);
  const blocking = between.filter(box => box.x < Math.max(x1, x2) && box.x + box.width > Math.min(x1, x2));
  let path = `M${x1} ${y1}C${x1} ${(y1 + y2) / 2} ${x2} ${(y1 + y2) / 2} ${x2} ${y2}`;
  if (blocking.length) {  // go round the side, the longer edges further out
    const side = Math.max(...between.map(box => box.x + box.width)) + 8 + Math.min(40, (y2 - y1) / 30);
    path = `M${x1} ${y1}C${x1} ${y1 + GAP} ${side} ${y1} ${side} ${y1 + GAP}V${y2 - GAP}C${side} ${y2} ${x2} ${y2 - GAP} ${x2} ${y2}`;
  }
  add(scene, "path", {d: path, class: step >= 0 && end === backward[step] ? "edge flowing" : "edge"});
}

function drawBox(item, found) {
  const states = {
    open: item.open, box: !item.open, closed: item.members && !item.open, match: found.has(item),
    selected: item === selected, waiting: step >= 0 && item.turn > step,
  };
  const classes = Object.keys(states).filter(name => states[name]).join(" ");
  const group = add(scene, "g", {class: classes, transform: `translate(${item.x} ${item.y})`});
  add(group, "rect", {width: item.width, height: item.height, rx: 8, fill: item.fill});
  const x = item.open ? PADDING : item.width / 2;
  const title = add(group, "text", {x, y: 19, class: "title", fill: item.ink}, (item.open ? "▾ " : "") + item.title);
  if (!item.open) item.text.forEach((line, number) => add(group, "text", {x, y: 34 + LINE * number, fill: item.ink}, line));
  (item.open ? title : group).addEventListener("click", () => activate(item));
}

function draw() {
  const edges = visibleEdges(), boxes = layOut(edges), found = new Set(matches.map(match => boxOf(match) ?? match));
  scene.replaceChildren();
  boxes.filter(item => item.open).forEach(item => drawBox(item, found));
  edges.forEach(([start, end]) => drawEdge(start, end, boxes));
  boxes.filter(item => !item.open).forEach(item => drawBox(item, found));
  const details = document.getElementById("details");
  details.replaceChildren();
  if (selected) {
    add(details, "h2", {}, selected.title);
    [...selected.text, ...selected.details].forEach(line => add(details, "p", {}, line));
    if (selected.inputs?.length) add(details, "p", {}, `from ${selected.inputs.map(input => input.title).join(", ")}`);
  }
  document.getElementById("step").textContent = `${step + 1} / ${backward.length}`;
}

// Moving about

function look(x, y, zoom = camera.zoom) {
  Object.assign(camera, {x, y, zoom});
  scene.setAttribute("transform", `translate(${x} ${y}) scale(${zoom})`);
}

function fit(smallest = 0) {
  const zoom = Math.max(smallest, Math.min(1.3, canvas.clientWidth / (root.width + 100), canvas.clientHeight / root.height));
  look((canvas.clientWidth - zoom * root.width) / 2, Math.max(0, (canvas.clientHeight - zoom * root.height) / 2), zoom);
}

function activate(item) {
  const [x, y] = [item.x + item.width / 2, item.y];
  selected = item;
  if (item.members) item.open = !item.open;
  draw();
  look(camera.x + camera.zoom * (x - item.x - item.width / 2), camera.y + camera.zoom * (y - item.y));  // it stays put
}

function reveal(item) {
  selected = item;
  around(item.parent).forEach(group => { group.open = true; });
  draw();
  const zoom = Math.max(camera.zoom, 0.8);
  look(canvas.clientWidth / 2 - zoom * (item.x + item.width / 2), canvas.clientHeight / 2 - zoom * item.y, zoom);
}

function stepBy(change) {
  step = Math.max(-1, Math.min(backward.length - 1, step + change));
  selected = null;
  step < 0 ? draw() : reveal(backward[step]);
}

canvas.addEventListener("pointermove", event => {
  if (event.buttons === 1) look(camera.x + event.movementX, camera.y + event.movementY);
});
let pressed = null;
canvas.addEventListener("pointerdown", event => { pressed = event; });
canvas.addEventListener("click", event => {  // the end of a drag is no click
  if (pressed && Math.hypot(event.x - pressed.x, event.y - pressed.y) > 4) event.stopPropagation();
}, true);
canvas.addEventListener("wheel", event => {
  event.preventDefault();
  const {left, top} = canvas.getBoundingClientRect(), [x, y] = [event.x - left, event.y - top];
  const factor = Math.exp(-event.deltaY / 600);
  look(x - factor * (x - camera.x), y - factor * (y - camera.y), camera.zoom * factor);
}, {passive: false});

search.addEventListener("input", () => {
  const wanted = search.value.toLowerCase();
  matches = wanted ? items.slice(1).filter(item => [item.title, ...item.text].some(text => text.toLowerCase().includes(wanted))) : [];
  matchNumber = -1;
  document.getElementById("matches").textContent = wanted && `${matches.length} found`;
  draw();
});
document.addEventListener("keydown", event => {
  if (event.target !== search) {
    if (event.key === "ArrowRight" || event.key === "ArrowLeft") stepBy(event.key === "ArrowRight" ? 1 : -1);
  } else if (event.key === "Enter" && matches.length) {
    reveal(matches[matchNumber = (matchNumber + 1) % matches.length]);
  }
});
document.getElementById("fit").addEventListener("click", () => fit());
document.getElementById("next").addEventListener("click", () => stepBy(1));
document.getElementById("previous").addEventListener("click", () => stepBy(-1));

document.title = document.querySelector("h1").textContent = data.title;
data.legend.forEach(key => add(document.getElementById("legend"), "span", {style: `background:${key.fill};color:${key.ink}`}, key.title));
data.remarks.forEach(remark => add(document.getElementById("remarks"), "p", {}, remark));
draw();
fit(0.6);
