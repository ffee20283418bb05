"use strict";
// An interactive view of a tree or an embedding in the Poincare disk. explorer.py describes the data.
//
// Each item has a frame: the Moebius map z -> (a z + b) / (conj(b) z + conj(a)) that takes the centre of the disk to
// the item, stored as [re a, im a, re b, im b]. Only the step from its parent's frame is stored. The view is the frame
// of the item that is nearest to the centre (the focus), and all other frames are computed from there. So deep items
// lose no precision, and only visible items cost time.

// ---- The data

const data = JSON.parse(document.getElementById("data").textContent);
const isTree = "names" in data;
const hasParents = data.parents.some(parent => parent >= 0);
const itemCount = data.ids.length;
const ROOT = itemCount; // An invisible item that is the parent of all items without one.

const CELL_PIXELS = 3; // At most one item is drawn in each square of this size.
const MAX_LABELS = 150;
const MAX_LISTED = 300;
const MAX_EDGES = 1500;
const MAX_PROMINENT = 600;
const MAX_NAMED_RELATIVES = 60; // So many relatives of the selected item get a label even where there is little room.
const LINE_PIXELS = 15;
const FLIGHT_MILLISECONDS = 600;
const GREY = "#a0aec0";
const INK = "#1a202c";
const PAPER = "#f7fafc";

const nameOf = item => (isTree && data.names[item]) || data.ids[item];
const parentOf = item => (data.parents[item] < 0 ? ROOT : data.parents[item]);
const colourOf = item => (data.colours[item] < 0 ? GREY : data.palette[data.colours[item] % data.palette.length]);
const importance = data.sizes.map(size => 1 + Math.log(size) / 2);

// The children of each item in the layout's tree, the most important first.
const children = [];
for (let item = 0; item < itemCount; item++) (children[parentOf(item)] ??= []).push(item);
for (const siblings of children) siblings?.sort((one, other) => importance[other] - importance[one]);

// All links, including those that the layout's tree lacks. In a hierarchy, a link leads from a child to a parent.
const linksFrom = [];
const linksTo = [];
data.links[0].forEach((source, link) => {
  const target = data.links[1][link];
  (linksFrom[source] ??= []).push(target);
  (linksTo[target] ??= []).push(source);
});
const neighboursOf = item => [...(linksFrom[item] ?? []), ...(linksTo[item] ?? [])];

// ---- Moebius maps

// The map that turns by an angle, and then moves forwards by a hyperbolic distance.
function turnAndMove(angle, length) {
  const cos = Math.cos(angle / 2);
  const sin = Math.sin(angle / 2);
  const cosh = Math.cosh(length / 2);
  const sinh = Math.sinh(length / 2);
  return [cos * cosh, sin * cosh, cos * sinh, sin * sinh];
}

const inverse = m => [m[0], -m[1], -m[2], -m[3]];

// The map that applies n, and then m.
const compose = (m, n) => [
  m[0] * n[0] - m[1] * n[1] + m[2] * n[2] + m[3] * n[3],
  m[0] * n[1] + m[1] * n[0] - m[2] * n[3] + m[3] * n[2],
  m[0] * n[2] - m[1] * n[3] + m[2] * n[0] + m[3] * n[1],
  m[0] * n[3] + m[1] * n[2] - m[2] * n[1] + m[3] * n[0],
];

// A spot is an item with its position in the disk, and the scale of the disk there, which is 1 - |z|^2.
function spotOf(m, item) {
  const scale = 1 / (m[0] * m[0] + m[1] * m[1]);
  return { item, scale, x: (m[2] * m[0] - m[3] * m[1]) * scale, y: (m[2] * m[1] + m[3] * m[0]) * scale };
}

const stepFromParent = data.ids.map((_, item) => turnAndMove(data.angles[item], data.lengths[item]));
const parentFrame = (frame, item) => compose(frame, inverse(stepFromParent[item]));
const childFrame = (frame, child) => compose(frame, stepFromParent[child]);

// ---- The state of the view

const canvas = document.querySelector("canvas");
const pen = canvas.getContext("2d");

let focus = ROOT;
let view = turnAndMove(0, 0); // The frame of the focus.
let selected = -1;
let flightNumber = 0; // Increasing this cancels a running animation.
let isDrawScheduled = false;
let width = 0;
let height = 0;
let radius = 1; // Of the disk, in pixels.
let spots = []; // The items that were last drawn.
let labels = [];

const screenX = spot => width / 2 + radius * spot.x;
const screenY = spot => height / 2 - radius * spot.y;

// The frame of any item: up from the focus to their common ancestor, and down from there.
function frameOf(item) {
  const ancestorFrames = new Map([[focus, view]]);
  for (let at = focus; at !== ROOT; at = parentOf(at)) {
    ancestorFrames.set(parentOf(at), parentFrame(ancestorFrames.get(at), at));
  }
  const pathUp = [];
  let ancestor = item;
  while (!ancestorFrames.has(ancestor)) {
    pathUp.push(ancestor);
    ancestor = parentOf(ancestor);
  }
  return pathUp.reduceRight(childFrame, ancestorFrames.get(ancestor));
}

// Fill `spots` with the visible items. If they have parents, also make the item that is nearest to the centre the focus.
function findVisibleSpots() {
  const columns = Math.ceil(width / CELL_PIXELS);
  const isCellTaken = new Uint8Array(columns * Math.ceil(height / CELL_PIXELS));
  let largestScale = 0;
  spots = [];

  function visit(item, frame, parentSpot) {
    const spot = spotOf(frame, item);
    if (hasParents && spot.scale > largestScale) {
      largestScale = spot.scale;
      focus = item;
      view = frame;
    }
    const cell = Math.floor(screenY(spot) / CELL_PIXELS) * columns + Math.floor(screenX(spot) / CELL_PIXELS);
    if (item !== ROOT && !isCellTaken[cell]) {
      spots.push(spot);
      isCellTaken[cell] = 1;
    }
    spot.parent = parentSpot?.item === ROOT ? undefined : parentSpot;
    return spot;
  }

  // Go up from the focus through its ancestors.
  const queue = [];
  let item = focus;
  let frame = view;
  let childSpot;
  while (true) {
    const spot = visit(item, frame);
    if (childSpot && item !== ROOT) childSpot.parent = spot;
    queue.push({ spot, frame, visitedChild: childSpot?.item });
    if (item === ROOT || spot.scale < 1e-9) break;
    childSpot = spot;
    frame = parentFrame(frame, item);
    item = parentOf(item);
  }

  // Go down from all of them, breadth first, until the items are smaller than a pixel.
  const smallestScale = 0.7 / radius;
  for (const parent of queue) {
    for (const child of children[parent.spot.item] ?? []) {
      if (child === parent.visitedChild) continue;
      const frameOfChild = childFrame(parent.frame, child);
      const spot = visit(child, frameOfChild, parent.spot);
      if (spot.scale > smallestScale && children[child]) queue.push({ spot, frame: frameOfChild });
    }
  }
}

// ---- Drawing

// Add a geodesic to the current path. It is an arc of the circle through both ends that meets the rim at right angles.
function traceGeodesic(one, other) {
  pen.moveTo(screenX(one), screenY(one));
  const determinant = 2 * (one.x * other.y - one.y * other.x);
  const oneTerm = 2 - one.scale; // 1 + |z|^2
  const otherTerm = 2 - other.scale;
  const centre = {
    x: (oneTerm * other.y - otherTerm * one.y) / determinant,
    y: (otherTerm * one.x - oneTerm * other.x) / determinant,
  };
  const arcRadius = Math.hypot(one.x - centre.x, one.y - centre.y);
  const isNearlyStraight = !(arcRadius < 100); // This includes NaN.
  const isShort = Math.hypot(one.x - other.x, one.y - other.y) < 10 / radius;
  if (isNearlyStraight || isShort) {
    pen.lineTo(screenX(other), screenY(other));
  } else {
    const angleOf = spot => Math.atan2(centre.y - spot.y, spot.x - centre.x);
    pen.arc(screenX(centre), screenY(centre), arcRadius * radius, angleOf(one), angleOf(other), determinant < 0);
  }
}

function drawGeodesics(pairs, colour, thickness) {
  pen.beginPath();
  for (const [one, other] of pairs) traceGeodesic(one, other);
  pen.strokeStyle = colour;
  pen.lineWidth = thickness;
  pen.stroke();
}

// A very small dot is drawn as a square, which is quicker.
function drawDot(spot, size) {
  if (size < 1.6) {
    pen.fillRect(screenX(spot) - size, screenY(spot) - size, 2 * size, 2 * size);
    return;
  }
  pen.beginPath();
  pen.arc(screenX(spot), screenY(spot), size, 0, 2 * Math.PI);
  pen.fill();
}

// Label the spots in the order given, and skip each label that would overlap an earlier one. The first `required` are
// instead moved to a free place, with a leader to their spot.
function drawLabels(candidates, required) {
  const maxCount = required + (isTree ? MAX_LABELS : MAX_LABELS / 5);
  labels = [];
  Object.assign(pen, { textAlign: "center", lineJoin: "round", fillStyle: INK });
  for (const [index, spot] of candidates.entries()) {
    if (labels.some(label => label.item === spot.item)) continue;
    const characters = [...nameOf(spot.item)];
    const text = characters.length > 32 ? `${characters.slice(0, 19).join("")}\u2026${characters.slice(-12).join("")}` : characters.join("");
    pen.font = `${spot.item === selected ? "bold " : ""}${spot.scale > 0.4 ? 13 : 11}px system-ui, sans-serif`;
    const halfWidth = pen.measureText(text).width / 2 + 3;
    const place = freePlace(spot, halfWidth, index < required);
    if (!place) continue;
    const { x, y } = place;
    if (Math.abs(y - screenY(spot)) > LINE_PIXELS || Math.abs(x - screenX(spot)) > halfWidth) {
      Object.assign(pen, { strokeStyle: GREY, lineWidth: 0.5 }).beginPath();
      pen.moveTo(screenX(spot), screenY(spot));
      pen.lineTo(x, y - 4);
      pen.stroke();
    }
    Object.assign(pen, { strokeStyle: PAPER, lineWidth: 3 }).strokeText(text, x, y);
    pen.fillText(text, x, y);
    labels.push({ item: spot.item, x, y, halfWidth });
    if (labels.length === maxCount) break;
  }
}

// Where a spot's label overlaps no other: just above the spot, or if it `mayMove`, at the nearest free place.
function freePlace(spot, halfWidth, mayMove) {
  const onScreen = x => Math.min(Math.max(x, halfWidth), width - halfWidth);
  const overlaps = (label, { x, y }) => Math.abs(label.y - y) < LINE_PIXELS && Math.abs(label.x - x) < label.halfWidth + halfWidth;
  const isFree = place => !labels.some(label => overlaps(label, place));
  const above = { x: onScreen(screenX(spot)), y: screenY(spot) - 7 };
  if (isFree(above)) return above;
  let best;
  const cost = place => Math.hypot(place.x - above.x, place.y - above.y);
  for (let y = LINE_PIXELS; mayMove && y < height; y += LINE_PIXELS) {
    for (let x = halfWidth; x <= width - halfWidth; x += LINE_PIXELS) {
      if ((!best || cost({ x, y }) < cost(best)) && isFree({ x, y })) best = { x, y };
    }
  }
  return best;
}

// Fit the canvas to its size on the screen, and draw the empty disk.
function drawBackground() {
  if (canvas.clientWidth !== width || canvas.clientHeight !== height) {
    width = canvas.clientWidth;
    height = canvas.clientHeight;
    canvas.width = width * window.devicePixelRatio;
    canvas.height = height * window.devicePixelRatio;
  }
  radius = Math.max(10, Math.min(width, height) / 2 - 16);
  pen.setTransform(canvas.width / width, 0, 0, canvas.height / height, 0, 0);
  pen.clearRect(0, 0, width, height);
  pen.fillStyle = PAPER;
  drawDot({ x: 0, y: 0 }, radius);
  pen.strokeStyle = "#4a5568";
  pen.lineWidth = 1;
  pen.stroke();
}

// The visible spots that are large and important enough for a label, the most prominent first.
function prominentSpots() {
  const prominence = spot => spot.scale * importance[spot.item];
  const large = spots.filter(spot => spot.scale > 0.02);
  return large.sort((one, other) => prominence(other) - prominence(one)).slice(0, MAX_PROMINENT);
}

function drawLinksAmong(someSpots) {
  const spotOfItem = new Map(someSpots.map(spot => [spot.item, spot]));
  const pairs = someSpots.flatMap(spot =>
    (linksFrom[spot.item] ?? []).filter(target => spotOfItem.has(target)).map(target => [spot, spotOfItem.get(target)]),
  );
  drawGeodesics(pairs.slice(0, MAX_EDGES), GREY + "50", 0.6);
}

// Draw the visible items and the edges to their parents, one colour at a time.
function drawSpots() {
  const spotsByColour = new Map();
  for (const spot of spots) {
    const colour = colourOf(spot.item);
    if (!spotsByColour.has(colour)) spotsByColour.set(colour, []);
    spotsByColour.get(colour).push(spot);
  }
  const sizeAtCentre = itemCount > 5000 && !isTree ? 0.7 : 4;
  for (const [colour, group] of spotsByColour) {
    const edges = group.filter(spot => spot.parent).map(spot => [spot, spot.parent]);
    drawGeodesics(edges, colour + "a0", 1);
    pen.fillStyle = colour;
    for (const spot of group) drawDot(spot, 0.8 + sizeAtCentre * spot.scale);
  }
}

// Highlight the selected item and its links. Returns its spot, followed by those of its neighbours.
function drawSelection() {
  if (selected < 0) return [];
  const highlighted = [selected, ...neighboursOf(selected)]
    .slice(0, MAX_LISTED)
    .map(item => spotOf(frameOf(item), item))
    .filter(spot => spot.scale > 1e-12 || spot.item === selected);
  const [selectedSpot, ...neighbourSpots] = highlighted;
  drawGeodesics(neighbourSpots.map(spot => [selectedSpot, spot]), INK + "90", 1.3);
  pen.fillStyle = INK;
  drawDot(selectedSpot, 2 + 4 * selectedSpot.scale);
  return highlighted;
}

function draw() {
  isDrawScheduled = false;
  drawBackground();
  findVisibleSpots();
  const prominent = prominentSpots();
  if (!isTree) drawLinksAmong(prominent);
  drawSpots();
  const highlighted = drawSelection();
  drawLabels([...highlighted, ...prominent], Math.min(highlighted.length, isTree ? MAX_NAMED_RELATIVES : 1));
}

function scheduleDraw() {
  if (!isDrawScheduled) requestAnimationFrame(draw);
  isDrawScheduled = true;
}

// Move an item to the centre along a straight line. If it is far away, only the end of the journey is animated.
function flyTo(item) {
  const frame = frameOf(item);
  const phaseOfA = Math.atan2(frame[1], frame[0]) || 0;
  const phaseOfB = Math.atan2(frame[3], frame[2]) || 0;
  const distance = Math.min(5, 2 * Math.asinh(Math.hypot(frame[2], frame[3])) || 0);
  const startTime = performance.now();
  const thisFlight = ++flightNumber;

  function animate() {
    if (thisFlight !== flightNumber) return;
    const remaining = Math.max(0, 1 - (performance.now() - startTime) / FLIGHT_MILLISECONDS);
    focus = item;
    view = compose(turnAndMove(phaseOfA + phaseOfB, distance * remaining ** 2), turnAndMove(phaseOfA - phaseOfB, 0));
    draw();
    if (remaining) requestAnimationFrame(animate);
  }
  animate();
}
