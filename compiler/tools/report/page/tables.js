// The tables of functions, of kernels and of the profile.

// A column has a `title`, a `cell(row)` and, if it is a figure, its `value(row)` to sort by.
function table(rows, columns) {
  const body = make("tbody");
  const fill = (sorted) => body.replaceChildren(
    ...sorted.map((row) => {
      const cells = columns.map(
        (column) => make("td", column.value && !column.left ? "figure" : "", column.cell(row))
      );
      const f = row.func ?? row;
      return Object.assign(
        tint(make("tr", "", ...cells), f), {funcs: [f], onclick: () => f.stages && selectFunc(f)}
      );
    }),
  );
  const heads = columns.map(({title, value, left}) => {
    const sort = () => {
      const wasSorted = head.ariaSort;
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = wasSorted ? null : "descending";
      fill(wasSorted ? rows : rows.toSorted((a, b) => (value(b) ?? 0) - (value(a) ?? 0)));
      markChosen();
    };
    const head = make(
      "th", value && !left ? "figure" : "",
      value ? Object.assign(button("", title, sort), {title: "Sort"}) : title
    );
    return head;
  });
  fill(rows);
  return make("table", "", make("thead", "", make("tr", "", ...heads)), body);
}

const link = (name, f) =>
  (f ? Object.assign(tint(button("label", name, () => goToCode(f)), f), {title: "Show its code"})
     : make("span", "label", name));
const stressed = (text, isHeavy) => make("span", isHeavy ? "heavy" : "", text);
const figure = (title, value, inWords = count) =>
  ({title, value, cell: (row) => inWords(value(row))});

function showFuncs() {
  $("assumed").textContent = "Sizes come from the ~ of each argument" +
    (data.assumed ? `, or are ${data.assumed} where there is none` : "") +
    ". Storage is that of one allocation. Work is how many times each needed point is computed; for an inlined function, unrolling may share some of that.";
  const region = (f) => Object.assign(make("span", "", sizeInWords(f)), {title: regionInWords(f)});
  const columns = [
    {title: "Function", cell: (f) => link(f.name, f)},
    {title: "Type", cell: typeInWords},
    {
      title: "Region",
      cell: region,
      left: true,
      value: (f) => f.region.reduce((points, d) => points * d.extent, 1)
    },
    {title: "Computed", cell: computeInWords},
    {title: "Storage", cell: storageInWords, left: true, value: (f) => f.bytes},
    {
      title: "Work",
      cell: (f) => stressed(timesInWords(f), f.times >= 4 && !isInlined(f)),
      value: (f) => f.times
    },
  ];
  $("funcs").replaceChildren(table(shownFuncs, columns));
  $("nest").replaceChildren(...splitLines(data.nest).flatMap((line) => [colour("stmt", line), "\n"])
  );
}

function showKernels() {
  const kernels = data.kernels.map((kernel) => ({...kernel, func: data.stages[kernel.stage].func}));
  const product = (sizes) => sizes?.reduce((a, b) => a * b, 1);
  const shape = (sizes) =>
    (sizes ? sizes.slice(0, Math.max(0, sizes.findLastIndex((n) => n !== 1)) + 1)
               .map((n) => n ?? "?")
               .join(" × ")
           : "not launched");
  const columns = [
    {title: "Kernel", cell: (k) => link(k.name, k.func)},
    {title: "Stage", cell: (k) => data.stages[k.stage].name},
    figure("Launches", (k) => (k.grid ? k.launches : 0)),
    {title: "Grid", cell: (k) => shape(k.grid), value: (k) => product(k.grid)},
    {title: "Block", cell: (k) => shape(k.block), value: (k) => product(k.block)},
    figure("Shared memory", (k) => k.shared, bytesInWords),
  ];
  const hasUsage = kernels.some((kernel) => "registers" in kernel);
  if (hasUsage) {
    columns.push(
      figure("Registers", (k) => k.registers),
      {
        title: "Spills",
        cell: (k) => stressed(bytesInWords(k.spilled), k.spilled),
        value: (k) => k.spilled
      },
      figure("Local memory", (k) => k.stack, bytesInWords),
    );
  }
  $("kernel-note").textContent = hasUsage
    ? `Registers, spills and local memory are for one thread, from ptxas for sm_${
        data.capability}. The driver's own compiler may differ a little.`
    : data.device === "PTX" ? "With ptxas on the PATH, the page also gives registers and spills."
                            : "Registers are up to the Vulkan driver.";
  $("kernels").replaceChildren(table(kernels, columns));
}

function showProfile(text) {
  profile = parseProfile(text);
  $("profile-problem").textContent =
    profile || !text.trim() ? "" : `That holds no profile of ${data.name}.`;
  $("profile").replaceChildren();
  stmtView.refresh();
  if (!profile) return;
  const meter = (row) => make(
    "span", "", Object.assign(make("span", "meter"), {style: `--share:${row.share}%`}),
    `${row.share.toFixed(1)}%`
  );
  const columns = [
    {title: "Stage or kernel", cell: (row) => link(row.kernel?.name ?? row.name, row.func)},
    {title: "Where", cell: (row) => row.where},
    figure("ms a call", (row) => row.time, (time) => time.toFixed(4)),
    {title: "Share", cell: meter, left: true, value: (row) => row.share},
    figure("Runs a call", (row) => row.runs),
    figure("Peak memory", (row) => row.bytes, bytesInWords),
    figure("Allocations a call", (row) => row.allocations),
  ];
  const summary = `${profile.time} ms a call, over ${count(profile.calls)} calls, with at most ${
    bytesInWords(profile.peak)} of scratch memory.`;
  $("profile").append(
    make("p", "", summary, make("span", "note", " Times on the host are summed over threads.")),
    table(profile.rows, columns)
  );
}
