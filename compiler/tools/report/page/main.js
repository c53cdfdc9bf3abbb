// Starts the page: its tabs, warnings, theme and keys. A tab is built when it is first shown.

const MANY_FUNCS = 30;
const builders = {
  stages() {
    $("show-inlined").checked = shownFuncs.length <= MANY_FUNCS;
    drawGraph($("show-inlined").checked);
    showFuncs();
  },
  kernels: showKernels,
};

function markChosen() {
  for (const element of document.querySelectorAll(".node, .edge, tbody tr")) {
    const isChosen = element.funcs.includes(selection.func);
    element.classList.toggle("chosen", isChosen);
    if (isChosen && !element.matches(".edge"))
      element.scrollIntoView({block: "nearest", inline: "nearest"});
  }
}

function showView(name) {
  for (const tab of $("tabs").children) {
    tab.setAttribute("aria-pressed", tab.dataset.view === name);
    $("view-" + tab.dataset.view).hidden = tab.dataset.view !== name;
  }
  builders[name]?.();
  delete builders[name];
  // Hidden panes cannot scroll.
  if (name === "code")
    for (const view of views) view.revealSelection();
  markChosen();
}

function goToCode(f) {
  showView("code");
  selectFunc(f);
}

function showWarning({message, place}) {
  const where = place ? `${files[place[0]].name}:${place[1]}: ` : "";
  const go = () => {
    if (!lineAt(place)) return;
    showView("code");
    showFile(files[place[0]]);
    pickSource(place[1] - 1, null);
    sourceView.revealSelection();
  };
  $("warnings"
  ).append(button("", make("span", "", make("b", "", `Warning  ${where}`), message), go));
}

document.title = `${data.name} · Weft`;
$("name").textContent = data.name;
$("target").textContent = $("target").title = data.target;
document.querySelector("[data-view=kernels]").hidden = !data.kernels.length;
for (const tab of $("tabs").children) tab.onclick = () => showView(tab.dataset.view);
data.warnings.forEach(showWarning);
document.addEventListener("selected", markChosen);

$("show-inlined").onchange = ({target}) => {
  drawGraph(target.checked);
  markChosen();
};
$("profile-text").oninput = ({target}) =>
  showProfile(target.value.trim() ? target.value : (data.profile ?? ""));
$("theme").onclick = () => {
  const root = document.documentElement.dataset;
  const isDark =
    root.theme ? root.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.theme = isDark ? "light" : "dark";
};
$("search").oninput = () => {
  if ($("view-code").hidden) showView("code");
  search(true);
};
$("search").onkeydown = (event) => {
  if (event.key === "Enter") search(event.shiftKey ? -1 : 1);
};

document.onkeydown = (event) => {
  if (event.target.matches("input, textarea") || event.ctrlKey || event.metaKey) return;
  const action = {
    "/": () => $("search").select(),
    "[": () => showStep(step - 1),
    "]": () => showStep(step + 1),
    Escape: () => select(NOTHING),
  }[event.key];
  if (!action) return;
  event.preventDefault();
  action();
};

showFile(files[0]);
showForm(data.first);
showMachine(data.device ? "device" : "host");
showProfile(data.profile ?? "");
showDetails();
showView("code");
