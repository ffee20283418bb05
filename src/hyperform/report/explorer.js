"use strict";
// Each item has a frame, a Moebius map z -> (a z + b) / (conj(b) z + conj(a)), kept as [re a, im a, re b, im b].
// Only its step from its parent is stored. The view is the frame of the item nearest the centre, from which the
// others are reached, so that no depth costs precision and only what can be seen costs time.
const data = JSON.parse(document.getElementById("data").textContent);
const count = data.ids.length, centre = count, isTree = "names" in data;
const canvas = document.querySelector("canvas"), pen = canvas.getContext("2d"), search = document.querySelector("input");
const CELL = 3, MOST_LABELS = 150, MOST_LISTED = 300, MOST_EDGES = 1500, GREY = "#a0aec0";

const nameOf = item => (isTree && data.names[item]) || data.ids[item];
const parentOf = item => (data.parents[item] < 0 ? centre : data.parents[item]);
const colourOf = item => (data.colours[item] < 0 ? GREY : data.palette[data.colours[item] % data.palette.length]);
const move = (angle, length) => {
  const c = Math.cos(angle / 2), s = Math.sin(angle / 2), along = Math.cosh(length / 2), out = Math.sinh(length / 2);
  return [c * along, s * along, c * out, s * out];
};
const inverse = m => [m[0], -m[1], -m[2], -m[3]];
const times = (m, n) => [
  m[0] * n[0] - m[1] * n[1] + m[2] * n[2] + m[3] * n[3], m[0] * n[1] + m[1] * n[0] - m[2] * n[3] + m[3] * n[2],
  m[0] * n[2] - m[1] * n[3] + m[2] * n[0] + m[3] * n[1], m[0] * n[3] + m[1] * n[2] - m[2] * n[1] + m[3] * n[0],
];
// The place in the disk, and the scale there, which is 1 - |z|^2.
const spotOf = (m, item) => {
  const scale = 1 / (m[0] * m[0] + m[1] * m[1]);
  return { item, scale, x: (m[2] * m[0] - m[3] * m[1]) * scale, y: (m[2] * m[1] + m[3] * m[0]) * scale };
};

const steps = data.ids.map((_, item) => move(data.angles[item], data.lengths[item]));
const children = [], above = [], below = [];
for (let item = 0; item < count; item++) (children[parentOf(item)] ??= []).push(item);
data.links[0].forEach((child, link) => {
  (above[child] ??= []).push(data.links[1][link]);
  (below[data.links[1][link]] ??= []).push(child);
});
const weights = data.sizes.map(size => 1 + Math.log(size) / 2);
for (const own of children) own?.sort((one, other) => weights[other] - weights[one]);

let focus = centre, view = move(0, 0), chosen = -1, flight = 0, waiting = false;
let width = 0, height = 0, radius = 1, spots = [], labels = [];
const across = spot => width / 2 + radius * spot.x, down = spot => height / 2 - radius * spot.y;

function frameOf(item) {
  const known = new Map([[focus, view]]), way = [];
  for (let at = focus; at !== centre; at = parentOf(at)) known.set(parentOf(at), times(known.get(at), inverse(steps[at])));
  for (; !known.has(item); item = parentOf(item)) way.push(item);
  return way.reduceRight((frame, next) => times(frame, steps[next]), known.get(item));
}

// Find the items in sight, at most one to a cell of a few pixels, and make the nearest the focus.
function look() {
  const columns = Math.ceil(width / CELL), filled = new Uint8Array(columns * Math.ceil(height / CELL));
  const least = 0.7 / radius, open = [];
  let best = 0;
  const see = (item, frame, from) => {
    const spot = spotOf(frame, item), cell = Math.floor(down(spot) / CELL) * columns + Math.floor(across(spot) / CELL);
    if (isTree && spot.scale > best) [best, focus, view] = [spot.scale, item, frame];
    if (item !== centre && !filled[cell]) spots.push(spot);
    filled[cell] |= item !== centre;
    spot.from = from?.item === centre ? undefined : from;
    return spot;
  };
  spots = [];
  for (let item = focus, frame = view, last; ; [frame, item] = [times(frame, inverse(steps[item])), parentOf(item)]) {
    const spot = see(item, frame);
    if (last && item !== centre) last.from = spot;
    open.push([spot, frame, last?.item]);
    if (item === centre || spot.scale < 1e-9) break;
    last = spot;
  }
  for (const [from, frame, seen] of open) {
    for (const child of children[from.item] ?? []) {
      if (child === seen) continue;
      const own = times(frame, steps[child]), spot = see(child, own, from);
      if (spot.scale > least && children[child]) open.push([spot, own]);
    }
  }
}

// A geodesic is an arc of the circle through both ends that meets the rim at right angles.
function trace(one, other) {
  pen.moveTo(across(one), down(one));
  const turn = 2 * (one.x * other.y - one.y * other.x), near = 2 - one.scale, far = 2 - other.scale;
  const middle = { x: (near * other.y - far * one.y) / turn, y: (far * one.x - near * other.x) / turn };
  const size = Math.hypot(one.x - middle.x, one.y - middle.y), angle = spot => Math.atan2(middle.y - spot.y, spot.x - middle.x);
  if (!(size < 100) || Math.hypot(one.x - other.x, one.y - other.y) < 10 / radius) pen.lineTo(across(other), down(other));
  else pen.arc(across(middle), down(middle), size * radius, angle(one), angle(other), turn < 0);
}

function stroke(pairs, colour, thickness) {
  pen.beginPath();
  for (const [one, other] of pairs) trace(one, other);
  [pen.strokeStyle, pen.lineWidth] = [colour, thickness];
  pen.stroke();
}

function dot(spot, size) {
  if (size < 1.6) return pen.fillRect(across(spot) - size, down(spot) - size, 2 * size, 2 * size);
  pen.beginPath();
  pen.arc(across(spot), down(spot), size, 0, 7);
  pen.fill();
}

function label(wanted) {
  labels = [];
  [pen.textAlign, pen.lineJoin, pen.strokeStyle, pen.lineWidth, pen.fillStyle] = ["center", "round", "#f7fafc", 3, "#1a202c"];
  for (const spot of wanted) {
    const whole = [...nameOf(spot.item)], text = whole.length > 32 ? whole.slice(0, 31).join("") + "\u2026" : whole.join("");
    pen.font = `${spot.item === chosen ? "bold " : ""}${spot.scale > 0.4 ? 13 : 11}px system-ui, sans-serif`;
    const half = pen.measureText(text).width / 2 + 3, y = down(spot) - 7, x = Math.min(Math.max(across(spot), half), width - half);
    if (labels.some(other => other.item === spot.item || (Math.abs(other.y - y) < 15 && Math.abs(other.x - x) < other.half + half))) continue;
    pen.strokeText(text, x, y);
    pen.fillText(text, x, y);
    if (labels.push({ item: spot.item, x, y, half }) === (isTree ? MOST_LABELS : MOST_LABELS / 5)) break;
  }
}

function draw() {
  waiting = false;
  const ratio = window.devicePixelRatio, { clientWidth, clientHeight } = canvas;
  if (clientWidth !== width || clientHeight !== height) [canvas.width, canvas.height] = [clientWidth * ratio, clientHeight * ratio];
  [width, height, radius] = [clientWidth, clientHeight, Math.max(10, Math.min(clientWidth, clientHeight) / 2 - 16)];
  pen.setTransform(canvas.width / width, 0, 0, canvas.height / height, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.fillStyle = "#f7fafc";
  dot({ x: 0, y: 0 }, radius);
  [pen.strokeStyle, pen.lineWidth] = ["#4a5568", 1];
  pen.stroke();
  look();

  const prominent = spots.filter(spot => spot.scale > 0.02), merit = spot => spot.scale * weights[spot.item];
  prominent.sort((one, other) => merit(other) - merit(one)).splice(600);
  if (!isTree) {
    const near = new Map(prominent.map(spot => [spot.item, spot]));
    const edges = prominent.flatMap(spot => (above[spot.item] ?? []).filter(end => near.has(end)).map(end => [spot, near.get(end)]));
    stroke(edges.slice(0, MOST_EDGES), GREY + "50", 0.6);
  }
  const shades = new Map();
  for (const spot of spots) shades.get(colourOf(spot.item))?.push(spot) ?? shades.set(colourOf(spot.item), [spot]);
  for (const [colour, own] of shades) {
    stroke(own.filter(spot => spot.from).map(spot => [spot, spot.from]), colour + "a0", 1);
    pen.fillStyle = colour;
    const largest = count > 5000 && !isTree ? 0.7 : 4;
    for (const spot of own) dot(spot, 0.8 + largest * spot.scale);
  }
  const marked = chosen < 0 ? [] : [chosen, ...(above[chosen] ?? []), ...(below[chosen] ?? [])].slice(0, MOST_LISTED)
    .map(item => spotOf(frameOf(item), item)).filter(spot => spot.scale > 1e-12 || spot.item === chosen);
  stroke(marked.slice(1).map(spot => [marked[0], spot]), "#1a202c90", 1.3);
  pen.fillStyle = "#1a202c";
  if (marked.length) dot(marked[0], 2 + 4 * marked[0].scale);
  label([...marked, ...prominent]);
}

function redraw() {
  if (!waiting) requestAnimationFrame(draw);
  waiting = true;
}

// Bring an item to the centre along a straight line. From far away, only the end of the way is shown.
function fly(item) {
  const frame = frameOf(item), first = Math.atan2(frame[1], frame[0]) || 0, second = Math.atan2(frame[3], frame[2]) || 0;
  const length = Math.min(5, 2 * Math.asinh(Math.hypot(frame[2], frame[3])) || 0), began = performance.now(), own = ++flight;
  const next = () => {
    if (own !== flight) return;
    const left = Math.max(0, 1 - (performance.now() - began) / 600);
    [focus, view] = [item, times(move(first + second, length * left * left), move(first - second, 0))];
    draw();
    if (left) requestAnimationFrame(next);
  };
  next();
}

// A user's text goes in only as text.
function element(tag, text, kind = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className: kind, dir: "auto" });
}

function buttons(items) {
  const shown = items.slice(0, MOST_LISTED).map(item => Object.assign(element("button", nameOf(item)), { onclick: () => choose(item), title: data.ids[item] }));
  return items.length > MOST_LISTED ? [...shown, element("p", `and ${items.length - MOST_LISTED} more`, "quiet")] : shown;
}

function choose(item) {
  chosen = item;
  const lists = isTree ? { Parents: above[item], Children: below[item] } : { Neighbours: [...new Set([...(above[item] ?? []), ...(below[item] ?? [])])] };
  document.getElementById("found").replaceChildren();
  document.getElementById("chosen").replaceChildren(
    element("h2", nameOf(item)),
    ...[nameOf(item) !== data.ids[item] && data.ids[item], data.synonyms?.[item]].filter(Boolean).map(text => element("p", text, "quiet")),
    element("p", data.notes[item]),
    ...Object.entries(lists).flatMap(([title, items]) => (items?.length ? [element("h3", title), ...buttons(items)] : [])),
  );
  fly(item);
}

const folded = text => text.normalize("NFD").replace(/[\u0300-\u036f]/g, "").replaceAll("_", " ").toLowerCase();
let keys;
function matches() {
  keys ??= data.ids.map((id, item) => `\n${folded([nameOf(item), id, ...(data.synonyms?.[item].split("; ") ?? [])].join("\n"))}\n`);
  const text = folded(search.value.trim()), found = [];
  if (text) keys.forEach((key, item) => key.includes(text) && found.push(item));
  const fit = item => 2 * keys[item].startsWith(`\n${text}\n`) + 2 * keys[item].includes(`\n${text}\n`) + keys[item].includes(`\n${text}`);
  return found.map(item => [item, 100 * fit(item) + weights[item]]).sort((one, other) => other[1] - one[1]).slice(0, 12).map(([item]) => item);
}
search.oninput = () => {
  const found = buttons(matches());
  document.getElementById("found").replaceChildren(...(found.length || !search.value.trim() ? found : [element("p", "Nothing matches.", "quiet")]));
};
search.onkeydown = event => { if (event.key === "Enter") matches().slice(0, 1).forEach(choose); };

// The map that takes the centre to the pointer, which is kept off the rim.
function toPointer(event) {
  const x = (event.offsetX - width / 2) / radius, y = (height / 2 - event.offsetY) / radius;
  const shrink = Math.min(1, 0.95 / Math.hypot(x, y)), size = 1 / Math.sqrt(1 - shrink * shrink * (x * x + y * y));
  return [size, 0, size * shrink * x, size * shrink * y];
}
let grip;
canvas.onpointerdown = event => {
  canvas.setPointerCapture(event.pointerId);
  grip = { map: toPointer(event), x: event.offsetX, y: event.offsetY, moved: false };
};
canvas.onpointermove = event => {
  if (!grip || !(grip.moved ||= Math.hypot(event.offsetX - grip.x, event.offsetY - grip.y) > 4)) return;
  const map = toPointer(event), moved = times(map, times(inverse(grip.map), view));
  // The focus stays in sight, so that one cannot get lost.
  if (spotOf(moved).scale > 1e-4) view = moved;
  [grip.map, flight] = [map, flight + 1];
  redraw();
};
canvas.onpointerup = ({ offsetX: x, offsetY: y }) => {
  if (grip && !grip.moved) {
    const away = spot => Math.hypot(across(spot) - x, down(spot) - y);
    const nearest = spots.reduce((best, spot) => (away(spot) < away(best) ? spot : best), spots[0]);
    const named = labels.find(own => Math.abs(own.x - x) < own.half && Math.abs(own.y - 4 - y) < 8);
    const hit = nearest && away(nearest) < (named ? 4 : 14) ? nearest : named;
    if (hit) choose(hit.item);
  }
  grip = undefined;
};
canvas.onpointercancel = () => (grip = undefined);

for (const [place, text] of (data.legend ?? []).entries()) {
  const line = document.getElementById("legend").appendChild(element("p", text));
  line.prepend(element("span", "\u25cf "));
  line.firstChild.style.color = data.palette[place];
}
new ResizeObserver(redraw).observe(canvas);
