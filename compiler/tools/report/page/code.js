// The three panes, and the selection that joins them.
//
// A selection has `stages`, the source `lines` that it came from, and `marks` if it covers only
// some statements of those stages. A mark is a statement's number, which its machine code carries
// too. The source is linked to both by stages.

const NOTHING = {
  stages: new Set(),
  marks: null,
  lines: new Set(),
  func: null
};
let selection = NOTHING;
let profile = null;

const look = {
  query: "",
  name: null,
  hit: null,
  // The share of the profile's time, for a line that begins a kernel or a function's definition.
  shareOf(line, syntax) {
    const [, word, name] =
      (profile && syntax === "stmt" && /^\s*(produce|launch) ([^\s]+)/.exec(line.text)) || [];
    const isIt = (row) =>
      (word === "launch" ? row.kernel?.name === name : row.where === "host" && row.name === name);
    return word && profile.rows.find(isIt)?.share;
  },
};

function describeCode(line) {
  const {stages, marks} = selection;
  const isMarked = marks &&
    (marks.has(line.mark) || marks.has(data.origins[line.mark]) || selection.origins.has(line.mark)
    );
  if (isMarked || line === selection.line) return "chosen";
  return !stages.has(line.stage) ? "" : marks ? "related" : "chosen";
}

function describeSource(line) {
  if (selection.lines.has(line)) return "chosen";
  for (const stage of line.stages)
    if (selection.stages.has(stage)) return "related";
  return "";
}

const sourceLines = (stages) => stages.flatMap((stage) => stage.places.map(lineAt));

function selectFunc(f) {
  const scheduled = files.at(-1).lines.filter((line) => line.func === f);
  const lines = new Set([lineAt(f.place), ...sourceLines(f.stages), ...scheduled]);
  select({stages: new Set(stagesFor(f)), lines, func: f});
}

function pickSource(i, name) {
  const line = sourceView.lines[i];
  select(
    {
      stages: line.stages,
      lines: new Set([line]),
      func: line.func,
      others: [...line.funcs].slice(1)
    },
    sourceView, name
  );
}

// A line that opens a block stands for all of it.
function pickCode(view, i, name) {
  const line = view.lines[i];
  let last = i;
  while (line.mark && !view.lines[last].end && view.lines[last + 1]?.mark === line.mark) last++;
  const lines = view.lines.slice(i, (view.lines[last].end ?? i) + 1);
  const marks = new Set(lines.map((each) => each.mark).filter(Boolean));
  const stages = new Set(lines.map((each) => each.stage).filter(Boolean));
  const places = [lineAt(line.place), ...sourceLines(line.stage ? [line.stage] : [])];
  select(
    {stages, marks, line, lines: new Set(places), func: line.func && ownerOf(line.func)}, view, name
  );
}

const sourceView = new Viewer($("pane-source"), "weft", look, describeSource, pickSource);
const stmtView =
  new Viewer($("pane-stmt"), "stmt", look, describeCode, (i, name) => pickCode(stmtView, i, name));
const machineView = new Viewer(
  $("pane-machine"), "machine", look, describeCode, (i, name) => pickCode(machineView, i, name)
);
const views = [sourceView, stmtView, machineView];

// Buttons of which one is pressed. Returns a function that presses the one with that value.
function choices(parent, options, onChoice) {
  const choose = (value) => {
    options.forEach(([own], i) => parent.children[i].setAttribute("aria-pressed", own === value));
    onChoice(value);
  };
  parent.append(...options.map(([value, label]) => button("", label, () => choose(value))));
  return choose;
}

function showIn(view, lines) {
  if (!lines || view.lines === lines) return;
  view.show(lines);
  view.revealSelection();
  search(false);
}

const showFile = choices(
  $("files"), files.map((file) => [file, file.name]), (file) => showIn(sourceView, file.lines)
);

const machines = [["host", "Assembly"], ...(data.device ? [["device", data.device]] : [])];
const showMachine = choices($("machines"), machines, (name) => showIn(machineView, listing(name)));

// ---- The statement's forms, and the passes

const steps =
  data.steps.map((step, i) => ({...step, data: "step" + i})).filter((step) => step.changes);
let step = -1;

const showForm =
  choices($("forms"), [["conceptual", "As scheduled"], ["lowered", "Lowered"]], (name) => {
    if (name) step = -1;
    $("steps").selectedIndex = step + 1;
    $("steps").classList.toggle("active", step >= 0);
    $("step-back").disabled = step <= 0;
    $("step-on").disabled = step === steps.length - 1;
    showIn(stmtView, listing(name ?? steps[step].data));
  });

// Highlights the lines that the previous pass did not have. Temporaries' numbers are ignored, since
// each listing numbers them afresh.
function showStep(number) {
  if (!steps[number]) return;
  step = number;
  const plain = (line) => line.text.trim().replace(/\b(t|mask)\d+/g, "t");
  const before = step && new Set(listing(steps[step - 1].data).map(plain));
  for (const line of listing(steps[step].data)) line.changed = before && !before.has(plain(line));
  showForm(null);
  if (!selection.stages.size) stmtView.reveal(stmtView.lines.findIndex((line) => line.changed));
}

$("steps").append(
  new Option("Passes"),
  ...steps.map((step) => new Option(`after ${step.pass} (${count(step.size)} nodes)`))
);
$("steps").onchange = ({target}) =>
  (target.selectedIndex ? showStep(target.selectedIndex - 1) : showForm(data.first));
$("step-back").onclick = () => showStep(step - 1);
$("step-on").onclick = () => showStep(step + 1);
$("fold-all").onclick = () =>
  stmtView.fold((line) => line.depth > 0 || line.text.startsWith("entry_checks"));
$("unfold-all").onclick = () => stmtView.fold(() => false);

// ---- Selecting

function showDetails() {
  const f = selection.func;
  const fact = (label, value) =>
    (value ? make("span", "", label + " ", make("b", "", value)) : null);
  const facts =
    !f?.region ? ["Click a line to see it in the other panes, or a name to light up its uses."] : [
      tint(make("span", "label", `${f.name}: ${typeInWords(f)}`), f),
      fact("region", regionInWords(f)),
      fact("computed", f.compute && computeInWords(f) + (runsOnDevice(f) ? ", on the GPU" : "")),
      fact("storage", storageInWords(f)),
      fact("each point computed", timesInWords(f)),
      // A template or a family makes several functions of one line.
      selection.others?.length &&
        make(
          "span", "others", "also ", ...selection.others.map((other) => link(other.name, other))
        ),
    ];
  $("details").replaceChildren(...facts.filter(Boolean));
  const chosen = machineView.lines.filter((line) => describeCode(line) === "chosen").length;
  $("instructions").textContent = chosen ? `${count(chosen)} lines` : "";
}

// `origin` is the pane that was clicked, which stays where it is.
function select(chosen, origin = null, name = null) {
  selection = {
    ...chosen,
    origins: new Set([...(chosen.marks ?? [])].map((mark) => data.origins[mark]).filter(Boolean))
  };
  look.name = name;
  const isChosen = (line) => selection.lines.has(line);
  if (origin !== sourceView && !sourceView.lines.some(isChosen)) {
    const file = files.find((each) => each.lines.some(isChosen));
    if (file) showFile(file);
  }
  if (origin !== machineView && data.device && selection.stages.size)
    showMachine([...selection.stages].some((stage) => stage.device) ? "device" : "host");
  for (const view of views) {
    view.refresh();
    if (view !== origin) view.revealSelection();
  }
  showDetails();
  document.dispatchEvent(new Event("selected"));
}

// ---- Searching, in the three panes as they stand

let hits = [];

// `move` is 1 or -1 to go to another hit, true to go to the first, and false to stay.
function search(move) {
  look.query = $("search").value.toLowerCase();
  if (!look.query && !hits.length && !$("found").value) return;
  const hitsIn = (view) => view.lines.flatMap(
    (line, i) => (line.text.toLowerCase().includes(look.query) ? [{view, line, i}] : [])
  );
  hits = look.query ? views.flatMap(hitsIn) : [];
  let at = move === true ? 0 : hits.findIndex(({line}) => line === look.hit);
  if (typeof move === "number") at = (Math.max(at, -move) + move + hits.length) % hits.length;
  look.hit = hits[at]?.line;
  $("found").value = !look.query ? ""
    : look.hit                   ? `${at + 1} of ${hits.length}`
                                 : `${hits.length} found`;
  for (const view of views) view.refresh();
  if (move && look.hit) hits[at].view.reveal(hits[at].i);
}

for (const divider of document.querySelectorAll(".divider")) {
  divider.onpointerdown = (event) => {
    event.preventDefault();
    divider.setPointerCapture(event.pointerId);
  };
  divider.onpointermove = (event) => {
    if (!divider.hasPointerCapture(event.pointerId)) return;
    const panes = [divider.previousElementSibling, divider.nextElementSibling];
    const total = panes.reduce((sum, pane) => sum + Number(getComputedStyle(pane).flexGrow), 0);
    const [{left}, {right}] = panes.map((pane) => pane.getBoundingClientRect());
    const share = Math.min(0.95, Math.max(0.05, (event.clientX - left) / (right - left)));
    panes[0].style.flexGrow = total * share;
    panes[1].style.flexGrow = total * (1 - share);
  };
}
