// The compiler's data (see page.c), and the links between its parts.

const $ = (id) => document.getElementById(id);
const readData = (name) => JSON.parse($("data-" + name).textContent);

// Strings among the children become text, never markup.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter((child) => child !== null));
  return element;
}

function button(className, label, action) {
  return Object.assign(make("button", className, label), {onclick: action});
}

const data = readData("main");
const funcs = new Map(data.funcs.map((f) => [f.id, f]));
const funcNamed = new Map(data.funcs.map((f) => [f.name, f]));
const isInlined = (f) => f.compute === "inline";
// An inlined reduction is just part of the text of the function that holds it.
const isInlinedReduction = (f) => f.kind === "reduction" && isInlined(f);
const ownerOf = (f) => (isInlinedReduction(f) ? ownerOf(funcs.get(f.owner)) : f);
const shownFuncs = data.funcs.filter((f) => f.region && !isInlinedReduction(f));

for (const f of data.funcs) f.stages = [];
data.stages.forEach((stage, number) => {
  Object.assign(stage, {number, func: funcs.get(stage.func)});
  stage.func.stages.push(stage);
});
for (const stage of data.stages)
  stage.consumers = stage.consumers.map((number) => data.stages[number]);

// Functions in one outermost loop nest share a hue, and cycle through its shades.
{
  let nests = 0;
  for (const f of shownFuncs.toReversed()) {
    if (!f.stages.length || isInlined(f)) continue;
    f.nest = funcs.get(f.inside)?.nest ?? {hue: (218 + 137.5 * nests++) % 360, members: 0};
    f.shade = f.nest.members && 1 + ((f.nest.members - 1) % 3);
    f.nest.members++;
  }
  for (const f of data.funcs.filter(isInlined)) {
    const consumer = f.stages[0].consumers[0]?.func;
    Object.assign(f, {nest: consumer?.nest, shade: consumer?.shade});
  }
}

function tint(element, f) {
  if (!f?.nest) return element;
  element.classList.add("hued");
  element.style.setProperty("--hue", f.nest.hue + [0, -16, 14, 0][f.shade]);
  element.style.setProperty("--shade", `${[0, 15, -13, 24][f.shade]}%`);
  return element;
}

// The stages whose code computes a function, or for an input, reads it.
function stagesFor(f) {
  const own =
    f.stages.length ? f.stages : data.stages.filter((stage) => stage.reads.includes(f.id));
  return own.flatMap((stage) => [stage, ...stage.consumers]);
}

// ---- Listings: lists of lines, each with its text and what it stands for

const splitLines = (text) =>
  text.replace(/^\uFEFF/, "").replace(/(\r\n|\r|\n)$/, "").split(/\r\n|\r|\n/);
const listings = new Map();
const stageOfMark = new Map();

function listing(name) {
  if (listings.has(name)) return listings.get(name);
  const {text, runs} = readData(name);
  let run = 0;
  const lines = splitLines(text).map((text, i) => {
    if (runs[run + 1]?.[0] === i) run++;
    const [, number, mark, place] = runs[run] ?? [];
    const stage = data.stages[number] ?? stageOfMark.get(mark);
    return {text, stage, mark, place, func: stage?.func};
  });
  const allocations = new Set(
    lines.filter((line) => line.mark && /^\s*allocate /.test(line.text)).map((line) => line.mark)
  );
  for (const line of lines) line.isStorage = allocations.has(line.mark);
  listings.set(name, lines);
  return lines;
}

for (const line of listing("lowered"))
  if (line.mark) stageOfMark.set(line.mark, line.stage);

const files = [
  ...data.sources, {name: data.automatic ? "Automatic schedule" : "Schedule", text: data.schedule}
];
for (const file of files)
  file.lines = splitLines(file.text).map((text) => ({text, stages: new Set(), funcs: new Set()}));
const lineAt = (place) => place && files[place[0]].lines[place[1] - 1];

function claim(line, f, stages) {
  if (!line) return;
  line.func ??= ownerOf(f);
  line.funcs.add(ownerOf(f));
  for (const stage of stages) line.stages.add(stage);
}

for (const f of data.funcs.filter((f) => f.region)) {
  for (const stage of f.stages) {
    for (const place of stage.places) claim(lineAt(place), f, [stage, ...stage.consumers]);
  }
  for (const place of f.directives) claim(lineAt(place), f, stagesFor(f));
  if (f.stages.length) claim(lineAt(f.place), f, stagesFor(f).slice(0, 1));
}
// A line of the printed schedule starts with the stage that it is about, or continues the last.
{
  let subject;
  for (const line of files.at(-1).lines) {
    const start = line.text.trim().replace(/^\S+ = /, "");
    if (!start.startsWith(".")) {
      const ends = [...start.matchAll(/\./g)].map((dot) => dot.index);
      subject = ends.map((end) => funcNamed.get(start.slice(0, end))).findLast(Boolean);
    }
    if (subject) claim(line, subject, stagesFor(subject));
  }
}
for (const {place} of data.warnings)
  if (lineAt(place)) lineAt(place).warned = true;

// ---- The profiler's table

// The last table of this pipeline in `text`, or null.
function parseProfile(text) {
  let profile = null;
  let open = false;
  for (const line of splitLines(text)) {
    const head = /^\s*(\S+): (\d+) calls?, ([\d.]+) ms a call, peak scratch (\d+) bytes/.exec(line);
    const row = /^\s*(\S+) +(host|device) +([\d.]+) +([\d.]+)% +(\d+) +(\d+) +(\d+)\s*$/.exec(line);
    if (head) open = head[1] === data.name;
    if (head && open) profile = {calls: +head[2], time: +head[3], peak: +head[4], rows: []};
    if (!row || !open) continue;
    const [name, where] = row.slice(1, 3);
    const [time, share, runs, bytes, allocations] = row.slice(3).map(Number);
    // In PTX a kernel's name has a prefix. Device rows that never ran are scratch memory.
    const prefix = data.device === "PTX" ? "weft_" : "";
    const kernel = where === "device" && runs + time
      ? data.kernels.find((kernel) => prefix + kernel.name === name)
      : undefined;
    const func = kernel ? data.stages[kernel.stage].func
                        : (funcNamed.get(name) ?? funcNamed.get(name.replace(/\.\d+$/, "")));
    profile.rows.push({name, where, time, share, runs, bytes, allocations, kernel, func});
  }
  return profile;
}

// ---- Figures in words

const count = (n) => (n === null || n === undefined ? "?" : Math.round(n).toLocaleString("en"));

function bytesInWords(bytes) {
  if (bytes === null) return "?";
  const unit = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${+ (bytes / 1024 ** unit).toFixed(1)} ${["bytes", "KiB", "MiB", "GiB", "TiB"][unit]}`;
}

const typeInWords = (f) => (f.types.length > 1 ? `(${f.types.join(", ")})` : f.types[0]);
const sizeInWords = (f) => f.region.map((d) => d.extent ?? "?").join(" × ") || "1";
const regionInWords = (f) =>
  f.region
    .map(
      (d) => (d.extent === null ? `${d.name} in ?` : `${d.name} in ${d.min}..${d.min + d.extent}`)
    )
    .join(", ") ||
  "one point";
const timesInWords = (f) =>
  (f.times ? `${f.times < 10 ? f.times.toFixed(2) : count(f.times)}×` : "");
const computeInWords = (f) => (!f.compute ? "input" : isInlined(f) ? "inline" : `at ${f.compute}`);
const runsOnDevice = (f) => f.stages.some((stage) => stage.device);

function storageInWords(f) {
  if (!f.memory) return f.kind === "input" || f.kind === "output" ? "the caller's" : "";
  const memory = f.memory === "heap" && runsOnDevice(f) ? "global" : f.memory;
  return `${bytesInWords(f.bytes)} ${memory}${f.store === f.compute ? "" : `, at ${f.store}`}`;
}
