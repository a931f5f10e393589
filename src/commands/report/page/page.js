// Names come from the user's project, so they only ever reach the page as text.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const find = (selector) => document.querySelector(selector);
const COLOURS = 7;
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);

function add(parent, tag, text = "", className = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.textContent = text;
  if (className) element.className = className;
  return element;
}

function seconds(time) {
  if (time < 1) return `${+(time * 1000).toFixed(1)} ms`;
  if (time < 600) return `${+time.toFixed(2)} s`;
  return `${Math.floor(time / 60)} min ${Math.floor(time % 60)} s`;
}

function bytes(size) {
  if (size < 1e3) return `${size} B`;
  return size < 1e6 ? `${(size / 1e3).toFixed(1)} kB` : `${(size / 1e6).toFixed(1)} MB`;
}

function showTip(event, text) {
  const tip = find("#tip");
  tip.hidden = !text;
  if (!text) return;
  tip.textContent = text;
  tip.style.left = "0";
  const below = event.clientY + 16 + tip.offsetHeight < innerHeight;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tip.offsetWidth - 20))}px`;
  tip.style.top = `${below ? event.clientY + 16 : event.clientY - tip.offsetHeight - 8}px`;
}

function summary() {
  find("#subject").textContent = data.subject;
  for (const [name, value] of data.figures) {
    const pair = add(find("#figures"), "div");
    add(pair, "dt", name);
    add(pair, "dd", value);
  }
  find("#advice").hidden = !data.advice.length;
  for (const { saving, change } of data.advice) {
    const item = add(find("#advice ol"), "li");
    add(item, "b", saving);
    change.split("`").forEach((part, index) => add(item, index % 2 ? "code" : "span", part));
  }
}

// One canvas, since a large build has a hundred thousand steps.
function timeline({ names, kinds, steps: packed }) {
  const AXIS = 20;
  const section = find("#timeline");
  const [canvas, search, reset] = ["canvas", "input", "button"].map((tag) => section.querySelector(tag));
  section.hidden = false;
  const lanes = [];
  const steps = packed.sort((a, b) => a[0] - b[0]).map(([start, time, file, label, kind, memory, critical]) => {
    const step = { start, end: start + time, file: names[file], label: names[label], kind, memory, critical };
    step.lane = lanes.findIndex((lane) => lane.at(-1).end <= start);
    if (step.lane < 0) step.lane = lanes.push([]) - 1;
    lanes[step.lane].push(step);
    return step;
  });
  const colourOf = (kind) => `--c${Math.min(kind, COLOURS - 1)}`;
  kinds.slice(0, COLOURS).forEach((kind, index) => {
    const entry = add(section.querySelector(".legend"), "span");
    add(entry, "i").style.background = `var(${colourOf(index)})`;
    entry.append(index === COLOURS - 1 && kinds.length > COLOURS ? "other" : kind);
  });
  const whole = [0, steps.reduce((end, step) => Math.max(end, step.end), 0.001)];
  const row = Math.max(2, Math.min(26, Math.floor(480 / lanes.length)));
  let view = whole;
  let drag = null;
  const timeAt = (x) => view[0] + (x / canvas.clientWidth) * (view[1] - view[0]);

  function draw() {
    const [width, height] = [canvas.clientWidth, AXIS + row * lanes.length + 2];
    canvas.style.height = `${height}px`;
    canvas.width = width * devicePixelRatio;
    canvas.height = height * devicePixelRatio;
    const pen = canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    const style = getComputedStyle(canvas);
    const [ink, faint, line] = ["--ink", "--faint", "--line"].map((name) => style.getPropertyValue(name));
    const colours = kinds.map((_, kind) => style.getPropertyValue(colourOf(kind)));
    const scale = width / (view[1] - view[0]);
    pen.font = "11px system-ui, sans-serif";
    const power = 10 ** Math.floor(Math.log10(110 / scale));
    const tick = [1, 2, 5, 10].map((factor) => factor * power).find((gap) => gap * scale >= 110);
    for (let count = Math.ceil(view[0] / tick); count * tick < view[1]; count++) {
      const x = Math.round((count * tick - view[0]) * scale);
      pen.fillStyle = line;
      pen.fillRect(x, 0, 1, height);
      pen.fillStyle = faint;
      pen.fillText(count ? seconds(count * tick) : "0", x + 4, 12);
    }
    const wanted = search.value.toLowerCase();
    pen.strokeStyle = ink;
    for (const step of steps) {
      if (step.end < view[0] || step.start > view[1]) continue;
      const [x, y] = [Math.max(-2, (step.start - view[0]) * scale), AXIS + step.lane * row];
      const full = (step.end - view[0]) * scale - x;
      const length = full > 3 ? full - 1 : Math.max(full, 0.3);
      pen.globalAlpha = !wanted || `${step.file} ${step.label}`.toLowerCase().includes(wanted) ? 1 : 0.12;
      pen.fillStyle = colours[step.kind];
      pen.fillRect(x, y, length, row - 1);
      if (step.critical && length > 3) pen.strokeRect(x + 0.5, y + 0.5, length - 1, row - 2);
      if (length > 40 && row >= 14) {
        pen.save();
        pen.beginPath();
        pen.rect(x, y, length - 3, row);
        pen.clip();
        pen.fillStyle = ink;
        pen.fillText(`${step.file.split("/").pop()}  ${step.label}`, Math.max(x, 0) + 4, y + row / 2 + 3);
        pen.restore();
      }
    }
    if (drag) {
      pen.globalAlpha = 0.2;
      pen.fillStyle = ink;
      pen.fillRect(drag[0], 0, drag[1] - drag[0], height);
    }
    reset.disabled = view === whole;
  }

  canvas.onpointerdown = (event) => {
    drag = [event.offsetX, event.offsetX];
    if (event.isTrusted) canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (drag) {
      drag[1] = Math.max(0, Math.min(event.offsetX, canvas.clientWidth));
      return draw();
    }
    const [from, to] = [timeAt(event.offsetX - 1), timeAt(event.offsetX + 1)];
    const step = lanes[Math.floor((event.offsetY - AXIS) / row)]?.find((it) => it.start <= to && it.end >= from);
    const memory = step?.memory ? `, ${bytes(step.memory)}` : "";
    showTip(event, step && `${step.file}\n${step.label}: ${seconds(step.end - step.start)}${memory}`);
  };
  canvas.onpointerup = () => {
    const range = drag && Math.abs(drag[1] - drag[0]) > 4 && drag.map(timeAt).sort((a, b) => a - b);
    if (range && range[1] - range[0] > 0.001) view = range;
    drag = null;
    draw();
  };
  canvas.onpointercancel = canvas.onpointerleave = (event) => {
    drag = null;
    showTip(event, "");
  };
  reset.onclick = () => {
    view = whole;
    draw();
  };
  search.oninput = draw;
  addEventListener("resize", draw);
  matchMedia("(prefers-color-scheme: dark)").onchange = draw;
  draw();
}

// Bruls, Huizing and van Wijk's squarified layout. The items come largest first.
function squarify(items, width, height) {
  const scale = (width * height) / sum(items, (item) => item.size);
  const boxes = [];
  let [x, y] = [0, 0];
  while (boxes.length < items.length) {
    const [first, isWide] = [boxes.length, width >= height];
    const side = isWide ? height : width;
    let [end, area, worst] = [first, 0, Infinity];
    for (; end < items.length; end++) {
      const more = area + items[end].size * scale;
      const square = (more / side) ** 2;
      const ratio = Math.max((items[first].size * scale) / square, square / (items[end].size * scale));
      if (ratio > worst) break;
      [area, worst] = [more, ratio];
    }
    const depth = area / side;
    let along = 0;
    for (const item of items.slice(first, end)) {
      const length = (item.size * scale) / depth;
      boxes.push(isWide ? [x, y + along, depth, length] : [x + along, y, length, depth]);
      along += length;
    }
    if (isWide) [x, width] = [x + depth, width - depth];
    else [y, height] = [y + depth, height - depth];
  }
  return boxes;
}

function treemap(templates) {
  const MOST_BOXES = 300;
  const section = find("#treemap");
  const [map, back, help] = [".map", ".bar button", ".help"].map((it) => section.querySelector(it));
  section.hidden = false;
  const total = sum(templates, (template) => template.size);
  let path = [];

  function draw() {
    const open = path.at(-1);
    const all = (open ? open.kernels : templates).filter((item) => item.size > 0);
    const items = all.slice(0, MOST_BOXES);
    const rest = all.slice(MOST_BOXES);
    if (rest.length) items.push({ name: `${rest.length} more`, size: sum(rest, (it) => it.size), kernels: rest });
    items.sort((a, b) => b.size - a.size);
    map.replaceChildren();
    squarify(items, map.clientWidth, map.clientHeight).forEach((place, index) => {
      const item = items[index];
      const box = add(map, "button");
      const [left, top, width, height] = place.map((length) => `${length}px`);
      const background = `var(--c${open ? open.colour : index % COLOURS})`;
      Object.assign(box.style, { left, top, width, height, background });
      const share = `${bytes(item.size)}, ${((100 * item.size) / total).toFixed(1)}%`;
      if (place[2] > 44 && place[3] > 22) add(box, "span", item.name);
      if (place[2] > 44 && place[3] > 42) add(box, "span", bytes(item.size));
      box.setAttribute("aria-label", `${item.name}: ${share}`);
      box.onpointermove = (event) => showTip(event, `${item.name}\n${share}`);
      box.onclick = (event) => {
        if (!item.kernels) return;
        path.push({ ...item, colour: open ? open.colour : index % COLOURS });
        showTip(event, "");
        draw();
      };
    });
    back.disabled = !open;
    help.textContent = open ? `${open.name}: ${bytes(open.size)} in ${all.length}` : "Click a template to see its kernels.";
  }

  map.onpointerleave = (event) => showTip(event, "");
  back.onclick = () => {
    path = [];
    draw();
  };
  addEventListener("resize", draw);
  draw();
}

// A cell is text, or a number's text and its value. Only the rows in view are made.
function table({ title, headings, rows }) {
  const FIRST_ROWS = 10;
  const text = (cell) => (Array.isArray(cell) ? cell[0] : cell);
  const isNumber = rows[0].map(Array.isArray);
  const isWide = rows.slice(0, FIRST_ROWS).some((row) => sum(row, (cell) => text(cell).length + 3) > 62);
  const section = add(find("#tables"), "section", "", isWide ? "wide" : "");
  const bar = add(section, "div", "", "bar");
  add(bar, "h2", title);
  const search = Object.assign(add(bar, "input"), { type: "search", placeholder: "Filter", ariaLabel: `Filter ${title}` });
  search.hidden = rows.length <= FIRST_ROWS;
  const grid = add(add(section, "div", "", "scroll"), "table");
  const [head, body] = [add(add(grid, "thead"), "tr"), add(grid, "tbody")];
  const more = add(section, "button", "", "more");
  let [shown, measure] = [FIRST_ROWS, isNumber.indexOf(true)];

  function draw() {
    const wanted = search.value.toLowerCase();
    const found = rows.filter((row) => row.some((cell) => text(cell).toLowerCase().includes(wanted)));
    const largest = found.reduce((most, row) => Math.max(most, row[measure]?.[1] ?? 0), 0);
    body.replaceChildren();
    for (const row of found.slice(0, shown)) {
      const line = add(body, "tr");
      row.forEach((cell, column) => add(line, "td", text(cell), isNumber[column] ? "number" : ""));
      const share = largest && (100 * row[measure][1]) / largest;
      line.style.background = `linear-gradient(to right, var(--share) ${share}%, transparent 0)`;
    }
    more.hidden = found.length <= shown;
    more.textContent = `Show more of ${found.length}`;
  }

  headings.forEach((heading, column) => {
    const cell = add(head, "th", "", isNumber[column] ? "number" : "");
    add(cell, "button", heading).onclick = () => {
      for (const other of head.children) other.removeAttribute("aria-sort");
      cell.setAttribute("aria-sort", isNumber[column] ? "descending" : "ascending");
      if (isNumber[column]) measure = column;
      rows.sort((a, b) => (isNumber[column] ? b[column][1] - a[column][1] : a[column].localeCompare(b[column])));
      draw();
    };
  });
  more.onclick = () => {
    shown *= 5;
    draw();
  };
  search.oninput = draw;
  draw();
}

summary();
if (data.timeline?.steps.length) timeline(data.timeline);
if (data.templates.length) treemap(data.templates);
data.tables.filter((it) => it.rows.length).forEach(table);
