// Draws the flame graph from its data. A click zooms to a frame. Names only ever become text nodes.
const flame = document.getElementById("flame");
const { measures, frames } = JSON.parse(document.getElementById("flame-data").textContent);
const measureChoice = document.getElementById("flame-measure");
const rowPixels = 18;
const binaryColours = ["#f3c178", "#9fd3f0", "#8fd5bd", "#e6b8d2", "#f0ad88"];
// The binaries of the widest frames choose their colours first.
const binaries = [...new Set(frames.slice(1).sort((a, b) => b[3] - a[3]).map((frame) => frame[2]))];

const callers = [];
for (const [depth, name, binary, ...sums] of frames) {
  callers[depth] = { name, binary, sums, caller: callers[depth - 1], callees: [] };
  callers[depth - 1]?.callees.push(callers[depth]);
}
const everything = callers[0];
let zoomed = everything;

function addFrame(frame, depth, left, width) {
  const measure = measureChoice.selectedIndex;
  const box = flame.appendChild(document.createElement("div"));
  const share = ((100 * frame.sums[measure]) / everything.sums[measure]).toPrecision(3);
  box.textContent = width * flame.clientWidth > 24 ? frame.name : "";
  box.title = `${frame.name}\n${frame.binary}\n${share}% (${frame.sums[measure].toLocaleString("en")} ${measures[measure][1]})`;
  box.style.left = `${100 * left}%`;
  box.style.width = `${100 * width}%`;
  box.style.bottom = `${depth * rowPixels}px`;
  box.style.background = binaryColours[binaries.indexOf(frame.binary)] ?? "#d9d9d9";
  box.addEventListener("click", () => drawFlame(frame));
}

// Returns the depth of the highest frame.
function addCallees(frame, depth, left) {
  const measure = measureChoice.selectedIndex;
  let deepest = depth;
  for (const callee of frame.callees) {
    const width = callee.sums[measure] / zoomed.sums[measure];
    if (width * flame.clientWidth >= 1) {
      addFrame(callee, depth + 1, left, width);
      deepest = Math.max(deepest, addCallees(callee, depth + 1, left));
    }
    left += width;
  }
  return deepest;
}

function drawFlame(frame) {
  zoomed = frame;
  flame.replaceChildren();
  const path = [];
  for (let outer = frame; outer; outer = outer.caller) path.unshift(outer);
  path.forEach((outer, depth) => addFrame(outer, depth, 0, 1));
  flame.style.height = `${(addCallees(frame, path.length - 1, 0) + 1) * rowPixels}px`;
}

for (const [name] of measures) measureChoice.add(new Option(name));
measureChoice.addEventListener("change", () => drawFlame(everything));
drawFlame(everything);
