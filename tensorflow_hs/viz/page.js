"use strict";
// The page is a fold too: what shows at a frame is the sum of the changes in the frames up to it.
const byId = (id) => document.getElementById(id);
const { frames, files, arrows, scopes, result, letter } = JSON.parse(byId("data").textContent);
const svg = document.querySelector("#graph svg");
const pane = byId("graph");
const last = frames.length - 1;
const TOKENS =
  /(?<comment>#.*)|(?<string>"[^"]*"|'[^']*')|(?<number>\b\d[\d._]*\b)|(?<keyword>@[\w.]+|\b(?:def|return|yield|from|for|in|if|else|lambda|try|except|with|as|import|raise|while)\b)/g;
const LEGIBLE = 0.85; // the least scale at which the whole graph is shown at first
const MARKS = ["added", "shared", "ran", "subject", "result"];
let at = 0;
let shownFile = null;
let zoom = null; // a scale, or "whole"

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children); // a string becomes a text node, never markup
  return made;
}

function svgElement(parent, tag, attributes) {
  const made = parent.appendChild(document.createElementNS(svg.namespaceURI, tag));
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  return made;
}

function foldUpTo(end) {
  const sum = { boxes: new Set(), badges: new Map(), stored: new Map(), done: new Set(), variables: new Map() };
  for (const frame of frames.slice(0, end + 1)) {
    if (frame.kind !== "node") {
      sum.badges.clear();
      sum.done.clear();
    }
    for (const box of (frame.clear ?? []).flatMap((scope) => scopes[scope])) {
      sum.badges.delete(box);
      sum.done.delete(box);
    }
    for (const box of frame.hide ?? []) sum.boxes.delete(box);
    for (const box of frame.show ?? []) sum.boxes.add(box);
    for (const box of [...(frame.ran ?? []), ...(frame.took ?? [])]) sum.done.add(box);
    for (const [box, text, stored] of frame.badges ?? []) (stored ? sum.stored : sum.badges).set(box, text);
    for (const value of frame.written ?? []) sum.variables.set(value[0], value);
    sum.oldFields = sum.fields ?? frame.fields;
    sum.fields = frame.fields ?? sum.fields;
  }
  return sum;
}

function coloured(text) {
  const parts = [];
  let end = 0;
  for (const match of text.matchAll(TOKENS)) {
    const kind = Object.keys(match.groups).find((name) => match.groups[name]);
    parts.push(text.slice(end, match.index), element("span", kind, match[0]));
    end = match.index + match[0].length;
  }
  return element("span", "", ...parts, text.slice(end));
}

function showSource(frame) {
  const [number, line] = frame.place ?? [shownFile ?? 0, null];
  const file = files[number];
  const code = byId("code");
  if (!file) return;
  if (number !== shownFile) {
    shownFile = number;
    const rows = file.lines.map(([n, text], i) => {
      const gap = i > 0 && file.lines[i - 1][0] !== n - 1;
      return element("div", gap ? "line gap" : "line", element("span", "", String(n)), coloured(text));
    });
    code.replaceChildren(...(rows.length ? rows : [element("p", "value", "Python kept no source for this code.")]));
  }
  byId("file").textContent = line ? `${file.name}:${line}` : file.name;
  file.lines.forEach(([n], i) => {
    code.children[i].classList.toggle("current", n === line);
    code.children[i].classList.toggle("asked", String([number, n]) === String(frame.asked));
  });
  reveal(code, [...code.querySelectorAll(".asked")], [...code.querySelectorAll(".current")]);
}

// The two lines of a run may be far apart, or in two files, so each is also quoted.
function showLines(frame) {
  const quote = (id, place, subject, verb) => {
    byId(id).hidden = !place;
    if (!place) return;
    const [{ name, lines }, line] = [files[place[0]], place[1]];
    const texts = [subject, ` ${verb} at ${name}:${line}`, lines.find(([n]) => n === line)?.[1].trim() ?? ""];
    texts.forEach((text, i) => (byId(id).children[i].textContent = text));
  };
  if (frame.run) quote("asked", frame.asked, `Run ${frame.run}`, "was asked for");
  else quote("asked", frame.asked, "The initializers", "run first, for the action");
  quote("made", frame.kind === "node" && frame.place, "The node", "was made");
}

// Scrolls to the middle of each group of elements that is not in view. If they do not all fit, the last group wins.
function reveal(scroller, ...groups) {
  for (const group of groups.filter((group) => group.length)) {
    const outer = scroller.getBoundingClientRect();
    const inner = group.map((target) => target.getBoundingClientRect());
    const distance = (start, end, size) => {
      const low = Math.min(...inner.map((box) => box[start])) - outer[start];
      const high = Math.max(...inner.map((box) => box[end])) - outer[start];
      return low < 0 || high > size ? (low + high - size) / 2 : 0;
    };
    scroller.scrollBy(distance("left", "right", scroller.clientWidth), distance("top", "bottom", scroller.clientHeight));
  }
}

function valueBlock([name, type, text], className = "") {
  return element("div", `value ${className}`, element("b", "", name), element("span", "", type), element("pre", "", text));
}

function showAccount(frame) {
  byId("kind").textContent = byId("kind").dataset.kind = frame.kind;
  byId("note").textContent = frame.note;
  const rows = (frame.rows ?? []).map(([verb, text]) => element("div", "row", element("span", verb, verb), text));
  byId("rows").replaceChildren(...rows, ...(frame.values ?? []).map((value) => valueBlock(value)));
}

function showResults(frame) {
  const titled = (title, blocks) => (blocks.length ? [element("h3", "", title), ...blocks] : []);
  const fetched = (frame.fetched ?? []).map((value) => valueBlock(value));
  const whole = at === last ? [element("div", "value", element("pre", "", result))] : [];
  byId("fetched").replaceChildren(...titled(`The result of run ${frame.run}`, fetched));
  byId("result").replaceChildren(...titled("The result of the action", whole));
}

function showState(frame, { fields, oldFields, variables }) {
  const row = ([name, text]) =>
    element("div", text === oldFields[name] ? "" : "changed", element("dt", "", name), element("dd", "", text));
  byId("fields").replaceChildren(...Object.entries(fields).map(row));
  const blocks = [...variables.values()].map((value) => valueBlock(value, frame.written?.includes(value) ? "changed" : ""));
  byId("variables").replaceChildren(...blocks);
  byId("store").hidden = !blocks.length;
}

function showBadge({ x, y, width, height }, text, attributes) {
  const transform = `translate(${x + width / 2} ${y + height + 5})`;
  const badge = svgElement(svg.firstElementChild, "g", { ...attributes, transform });
  const wide = [...text].length * letter;
  svgElement(badge, "rect", { x: -wide / 2 - 5, y: -7.5, width: wide + 10, height: 15, rx: 7.5 });
  svgElement(badge, "text", { y: 3.5, textLength: wide, lengthAdjust: "spacingAndGlyphs" }).textContent = text;
}

function showGraph(frame, { boxes, badges, stored, done }) {
  const running = frame.kind === "run" || frame.kind === "node";
  const marked = (box, mark) => frame[mark]?.includes(box) ?? false;
  const shows = (box) => boxes.has(box) || marked(box, "subject"); // what a rollback removes stays for that one frame
  const waits = (box) => running && !done.has(box) && !badges.has(box) && !marked(box, "subject");
  const paint = (id, ends) => {
    const classes = byId(id).classList;
    classes.toggle("absent", !ends.every(shows));
    classes.toggle("gone", !ends.every((end) => boxes.has(end)));
    classes.toggle("waiting", ends.some(waits));
    for (const mark of MARKS) classes.toggle(mark, marked(ends.at(-1), mark) && !ends.some(waits));
  };
  svg.dataset.kind = frame.kind;
  svg.querySelectorAll(".node").forEach(({ id }) => paint(id, [+id.slice(1)]));
  arrows.forEach((ends, i) => paint(`a${i}`, ends));
  scopes.forEach((members, i) => byId(`s${i}`).classList.toggle("absent", !members.some(shows)));

  svg.querySelectorAll(".badge").forEach((badge) => badge.remove());
  const isNew = (box) => frame.badges?.some(([now]) => now === box);
  const kind = (box) => (marked(box, "result") ? "result" : stored.has(box) ? "stored" : isNew(box) ? "new" : "");
  const texts = [...new Map([...badges, ...stored])].filter(([box]) => shows(box));
  const bounds = texts.map(([box]) => byId(`b${box}`).getBBox()); // all at once, so that the page is laid out once
  texts.forEach(([box, text], i) => showBadge(bounds[i], text, { class: `badge ${kind(box)}`, id: `v${box}` }));
}

function scale() {
  const { width, height } = svg.viewBox.baseVal;
  const room = pane.offsetHeight + (zoom === "whole" ? 0 : byId("results").offsetHeight); // a result moves nothing
  const whole = Math.max(0.01, Math.min((pane.offsetWidth - 26) / width, (room - 38) / height, 1.7));
  return zoom === "whole" ? whole : (zoom ?? (whole < LEGIBLE ? 1 : whole));
}

function showScale() {
  const { width, height } = svg.viewBox.baseVal;
  Object.assign(svg.style, { width: `${width * scale()}px`, height: `${height * scale()}px` });
  byId("scale").textContent = `${Math.round(scale() * 100)}%`;
}

// Brings all that the step is about into view or, if that is too much, the last of it.
function follow(frame) {
  const boxes = frame.ran ?? frame.subject ?? frame.added ?? frame.shared ?? [];
  const withBadges = (some) => some.flatMap((box) => [byId(`b${box}`), byId(`v${box}`)]).filter(Boolean);
  reveal(pane, withBadges(boxes), withBadges(boxes.slice(-1)));
}

// Keeps one point of the screen still: the pointer's, or else the middle, and then follows the step.
function zoomBy(factor, pointer) {
  const outer = pane.getBoundingClientRect();
  const { x, y } = pointer ?? { x: outer.x + outer.width / 2, y: outer.y + outer.height / 2 };
  const point = new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());
  zoom = Math.max(0.01, Math.min(4, scale() * factor));
  showScale();
  const moved = point.matrixTransform(svg.getScreenCTM());
  pane.scrollBy(moved.x - x, moved.y - y);
  if (!pointer) follow(frames[at]);
}

function showWhole() {
  zoom = "whole";
  showScale();
}

// Browsers refuse a flood of new addresses, as a key that is held down makes, so past a few they wait their turn.
let recentAddresses = 0;
let nextAddress;
function showAddress() {
  clearTimeout(nextAddress);
  if (location.protocol === "about:") return; // a notebook's frame has no address
  if (recentAddresses >= 45) return void (nextAddress = setTimeout(showAddress, 100));
  recentAddresses += 1;
  setTimeout(() => (recentAddresses -= 1), 5000);
  history.replaceState(null, "", `#${at}`);
}

function go(number) {
  at = Math.max(0, Math.min(last, number));
  const frame = frames[at];
  const sum = foldUpTo(at);
  byId("slider").value = at;
  byId("position").textContent = `${at} of ${last} steps taken`;
  byId("back").ariaDisabled = at === 0;
  byId("forward").ariaDisabled = byId("skip").ariaDisabled = at === last;
  byId("hint").hidden = sum.boxes.size > 0 || "subject" in frame;
  showLines(frame);
  showSource(frame);
  showAccount(frame);
  showResults(frame);
  showState(frame, sum);
  showAddress();
  if (!svg) return;
  showGraph(frame, sum);
  showScale();
  follow(frame);
}

// Whether a frame is the last of its line, or of its run.
function endsStretch(i) {
  const next = frames[i + 1];
  if (i <= 0 || !next) return true;
  return next.kind !== "node" && (frames[i].kind === "node" || String(next.place) !== String(frames[i].place));
}

function skip(way) {
  let i = at + way;
  while (!endsStretch(i)) i += way;
  go(i);
}

const KEYS = {
  ArrowLeft: () => go(at - 1),
  ArrowRight: () => go(at + 1),
  ArrowUp: () => skip(-1),
  ArrowDown: () => skip(1),
  Home: () => go(0),
  End: () => go(last),
  ...(svg && { "+": () => zoomBy(1.25), "=": () => zoomBy(1.25), "-": () => zoomBy(0.8), 0: showWhole }),
};
addEventListener("keydown", (event) => {
  if (KEYS[event.key] && !event.altKey && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    KEYS[event.key]();
  }
});
addEventListener("resize", () => go(at));
byId("back").onclick = KEYS.ArrowLeft;
byId("forward").onclick = KEYS.ArrowRight;
byId("skip").onclick = KEYS.ArrowDown;
byId("slider").max = last;
byId("slider").oninput = (event) => go(+event.target.value);
byId("zoom").hidden = !svg;
byId("larger").onclick = KEYS["+"];
byId("smaller").onclick = KEYS["-"];
byId("whole").onclick = showWhole;
pane.onwheel = (event) => {
  if (!svg || !(event.ctrlKey || event.metaKey)) return; // a pinch comes as the wheel with Ctrl
  event.preventDefault();
  zoomBy(Math.exp(-Math.max(-25, Math.min(25, event.deltaY)) / 100), event);
};
pane.onpointermove = (event) => {
  const drags = event.buttons === 1 && event.pointerType === "mouse" && svg?.contains(event.target);
  if (drags) pane.scrollBy(-event.movementX, -event.movementY);
};
const goToAddress = () => go(parseInt(location.hash.slice(1)) || 0);
addEventListener("hashchange", goToAddress);
goToAddress();
