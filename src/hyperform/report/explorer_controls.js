// ---- The side panel

const MATCHES_PER_PAGE = 20;
const searchBox = document.querySelector("input");
const panelPart = id => document.getElementById(id);

// A user's text enters the page only as textContent, and never as HTML.
function element(tag, text, className = "") {
  return Object.assign(document.createElement(tag), { textContent: text, className, dir: "auto" });
}

const buttonFor = item => Object.assign(element("button", nameOf(item)), { onclick: () => visit(item), title: data.ids[item] });

// The first `count` items, and a button that replaces itself with as many more.
function listOf(items, count, entryFor = buttonFor) {
  const entries = items.slice(0, count).map(entryFor);
  if (items.length <= count) return entries;
  const more = element("button", `Show more (${(items.length - count).toLocaleString("en")} left)`, "more");
  more.onclick = () => more.replaceWith(...listOf(items.slice(count), Math.max(count, 100), entryFor));
  return [...entries, more];
}

// An item's class and prediction, or the like, each with its name.
const factsOf = item => data.facts.filter(([, values]) => values[item]).map(([name, values]) => `${name}: ${values[item]}`);

function pathOf(item) {
  const names = ancestorsOf(item).map(nameOf);
  return (names.length > 5 ? [names[0], "\u2026", ...names.slice(-3)] : names).join(" \u203a ");
}

function showDetails(item) {
  const details = [];
  if (item >= 0) {
    details.push(element("h2", nameOf(item)));
    const otherNames = [nameOf(item) !== data.ids[item] && data.ids[item], data.synonyms?.[item], pathOf(item)];
    details.push(...otherNames.filter(Boolean).map(text => element("p", text, "quiet")));
    details.push(...[data.notes?.[item], ...factsOf(item)].filter(Boolean).map(text => element("p", text)));
    const relatives = isTree
      ? { Parents: linksFrom[item], Children: linksTo[item] }
      : { Neighbours: [...new Set(neighboursOf(item))] };
    for (const [heading, items] of Object.entries(relatives)) {
      if (items?.length) details.push(element("h3", heading), ...listOf(items, MAX_LISTED));
    }
  }
  panelPart("found").replaceChildren();
  panelPart("chosen").replaceChildren(...details);
  document.querySelector("aside").scrollTop = 0;
}

// A match shows its path and its id, which tell apart terms of one name.
function matchFor(item) {
  const button = buttonFor(item);
  const context = [pathOf(item), nameOf(item) !== data.ids[item] && data.ids[item], ...factsOf(item)].filter(Boolean);
  if (context.length) button.append(element("small", context.join(" \u00b7 ")));
  return button;
}

searchBox.oninput = () => {
  const matches = search(searchBox.value);
  const count = matches.length === 1 ? "1 match" : `${matches.length.toLocaleString("en")} matches`;
  const heading = searchBox.value.trim() ? [element("p", matches.length ? count : "Nothing matches.", "quiet")] : [];
  panelPart("found").replaceChildren(...heading, ...listOf(matches, MATCHES_PER_PAGE, matchFor));
};

searchBox.onkeydown = event => {
  const [best] = event.key === "Enter" ? search(searchBox.value) : [];
  if (best !== undefined) visit(best);
};

const legendEntries = data.legend.map((text, index) => [text, data.palette[index]]);
if (data.legend.length && data.colours.includes(-1)) legendEntries.push(["other or none", GREY]);
for (const [text, colour] of legendEntries) {
  const bullet = element("span", "\u25cf ");
  bullet.style.color = colour;
  panelPart("legend").appendChild(element("p", text)).prepend(bullet);
}

if (isTree) {
  const roots = children[ROOT];
  panelPart("roots").append(element("h3", roots.length > 1 ? `${roots.length} roots` : "Root"), ...listOf(roots, MATCHES_PER_PAGE));
}

// ---- Navigation. Each selection, and each series of drags, is an entry of the browser's history.

const START = { selected: -1, focus: ROOT, view: turnAndMove(0, 0) };

// Show an entry of the history. One without a view has its selected item in the centre.
function restore(place) {
  selected = place.selected;
  showDetails(selected);
  flightNumber++;
  if (place.view) {
    ({ focus, view } = place);
    scheduleDraw();
  } else {
    flyTo(selected);
  }
}

function goTo(place) {
  history.pushState(place, "");
  restore(place);
}

const visit = item => goTo({ selected: item });

function goToStart() {
  searchBox.value = "";
  goTo(START);
}

function rememberDrag() {
  const place = { selected, focus, view, wasDragged: true };
  if (history.state?.wasDragged) history.replaceState(place, "");
  else history.pushState(place, "");
}

history.replaceState(START, "");
window.onpopstate = event => restore(event.state ?? START);
panelPart("start").onclick = goToStart;
document.onkeydown = event => {
  if (event.key === "Escape") goToStart();
};

// ---- Dragging, clicking and hovering

// A drag stops where `visibility` would fall below this. One item in the centre has 1, and an empty disk 0.
const MIN_VISIBILITY = 0.75;

let drag; // While one pointer is down: which it is, where it went down, whether it has moved, and its latest map.

// The translation that takes the centre of the disk to the pointer, which is kept away from the rim.
function translationToPointer(event) {
  const x = (event.offsetX - width / 2) / radius;
  const y = (height / 2 - event.offsetY) / radius;
  const shrink = Math.min(1, 0.95 / Math.hypot(x, y));
  const a = 1 / Math.sqrt(1 - shrink * shrink * (x * x + y * y));
  return [a, 0, a * shrink * x, a * shrink * y];
}

// The spot or the label at a position on the screen, if there is one. Over a label, a spot must be hit more exactly.
function hitAt(x, y) {
  const pixelsTo = spot => Math.hypot(screenX(spot) - x, screenY(spot) - y);
  const nearest = spots.reduce((best, spot) => (pixelsTo(spot) < pixelsTo(best) ? spot : best), spots[0]);
  const hitLabel = labels.find(label => Math.abs(label.x - x) < label.halfWidth && Math.abs(label.y - 4 - y) < 8);
  return nearest && pixelsTo(nearest) < (hitLabel ? 4 : 14) ? nearest : hitLabel;
}

// The sum of the scales of the three spots that are nearest to the centre.
function visibility() {
  const scales = spots.map(spot => spot.scale).filter(scale => scale > 1e-3);
  return scales.sort((one, other) => other - one).slice(0, 3).reduce((sum, scale) => sum + scale, 0);
}

// Apply a map to the view, unless that would leave too little to see.
function moveView(map) {
  const before = { focus, view, spots };
  const least = Math.min(MIN_VISIBILITY, visibility());
  view = compose(map, view);
  findVisibleSpots();
  if (visibility() < least || !visibility()) ({ focus, view, spots } = before);
  scheduleDraw();
}

function showTip(event) {
  const tip = panelPart("tip");
  const hit = event?.pointerType === "mouse" && hitAt(event.offsetX, event.offsetY);
  tip.hidden = !hit;
  canvas.style.cursor = hit ? "pointer" : "";
  if (!hit) return;
  tip.textContent = [nameOf(hit.item), ...factsOf(hit.item)].join("\n");
  tip.style.left = `${event.clientX + 12}px`;
  tip.style.top = `${Math.min(event.clientY + 12, innerHeight - tip.offsetHeight)}px`;
}

canvas.onpointerdown = event => {
  showTip();
  if (!event.isPrimary) {
    // A second finger makes a pinch, which zooms the page and must not move the disk.
    drag = undefined;
    return;
  }
  canvas.setPointerCapture(event.pointerId);
  drag = { pointer: event.pointerId, map: translationToPointer(event), x: event.offsetX, y: event.offsetY, hasMoved: false };
};

canvas.onpointermove = event => {
  if (drag?.pointer !== event.pointerId) {
    showTip(event);
    return;
  }
  drag.hasMoved ||= Math.hypot(event.offsetX - drag.x, event.offsetY - drag.y) > 4;
  if (!drag.hasMoved) return;
  const map = translationToPointer(event);
  flightNumber++;
  moveView(compose(map, inverse(drag.map)));
  drag.map = map;
};

canvas.onpointerup = event => {
  const hit = drag && !drag.hasMoved && hitAt(event.offsetX, event.offsetY);
  if (hit) visit(hit.item);
  if (drag?.hasMoved) rememberDrag();
  drag = undefined;
};

canvas.onpointercancel = () => {
  drag = undefined;
};

canvas.onpointerleave = () => showTip();

new ResizeObserver(scheduleDraw).observe(canvas);
