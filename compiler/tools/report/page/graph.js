// Draws the functions in layers, from the inputs at the top to the outputs.
//
// An edge that spans layers gets a waypoint in each, so that it passes between the boxes.

const NODE_HEIGHT = 38;
const LAYER_HEIGHT = 68;
const NODE_GAP = 16;
const MARGIN = 24;

function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// For each function that is drawn, those that it reads, through any that are not.
function producersOf(drawn) {
  const producers = new Map();
  for (const f of data.funcs) {
    const read = f.stages.flatMap((stage) => stage.reads).map((id) => funcs.get(id));
    const all = new Set(read.flatMap((g) => (drawn.has(g) ? [g] : [...(producers.get(g) ?? [])])));
    all.delete(f);
    producers.set(f, all);
  }
  return producers;
}

function whereInWords(f) {
  const times = f.times >= 1.05 && !isInlined(f) ? `, ${timesInWords(f)}` : "";
  return computeInWords(f) + (runsOnDevice(f) && f.compute === "root" ? ", GPU" : "") + times;
}

function layers(drawn) {
  const producers = producersOf(drawn);
  const nodes = new Map();
  const rows = [];
  const edges = [];
  const add = (layer, node) => {
    (rows[layer] ??= []).push(Object.assign(node, {layer, above: [], below: []}));
    return node;
  };
  const join = (from, to) => {
    from.below.push(to);
    to.above.push(from);
  };
  for (const f of drawn) {
    const sources = [...producers.get(f)].map((g) => nodes.get(g)).filter(Boolean);
    const width = 22 + Math.max(7.3 * f.name.length, 6.1 * whereInWords(f).length);
    const node =
      add(Math.max(-1, ...sources.map((source) => source.layer)) + 1, {f, width, trunk: []});
    nodes.set(f, node);
    for (const source of sources) {
      // Edges from one function share their waypoints.
      const path = [source];
      for (let layer = source.layer + 1; layer < node.layer; layer++) {
        if (!source.trunk[layer]) join(path.at(-1), (source.trunk[layer] = add(layer, {width: 0})));
        path.push(source.trunk[layer]);
      }
      join(path.at(-1), node);
      edges.push([...path, node]);
    }
  }
  return {rows, edges};
}

// Moves each node towards its neighbours on one side. Nodes that would overlap move as a group.
function settle(row, side) {
  for (const node of row) {
    const others = node[side];
    if (others.length) node.x = others.reduce((sum, other) => sum + other.x, 0) / others.length;
  }
  row.sort((a, b) => (a.x ?? 0) - (b.x ?? 0));
  const groups = [];
  let offset = 0;
  for (const node of row) {
    node.offset = offset + node.width / 2;
    offset += node.width + NODE_GAP;
    groups.push({sum: (node.x ?? 0) - node.offset, nodes: [node]});
    const shift = (i) => groups.at(i).sum / groups.at(i).nodes.length;
    while (groups.length > 1 && shift(-2) > shift(-1)) {
      const last = groups.pop();
      groups.at(-1).sum += last.sum;
      groups.at(-1).nodes.push(...last.nodes);
    }
  }
  for (const {sum, nodes} of groups)
    for (const node of nodes) node.x = node.offset + sum / nodes.length;
}

function drawGraph(withInlined) {
  const {rows, edges} = layers(new Set(shownFuncs.filter((f) => withInlined || !isInlined(f))));
  for (let round = 0; round < 6; round++) {
    for (const row of rows) settle(row, "above");
    for (const row of rows.toReversed()) settle(row, "below");
  }
  for (const row of rows) settle(row, "above");
  const all = rows.flat();
  const left =
    all.reduce((least, node) => Math.min(least, node.x - node.width / 2), Infinity) - MARGIN;
  const width =
    all.reduce((most, node) => Math.max(most, node.x + node.width / 2), -Infinity) + MARGIN - left;
  const height = rows.length * LAYER_HEIGHT + MARGIN;
  const top = (node) => MARGIN + node.layer * LAYER_HEIGHT;

  const drawEdge = (path) => {
    let d = `M${path[0].x} ${top(path[0]) + NODE_HEIGHT}`;
    path.slice(1).forEach((to, i) => {
      const bend = top(to) - (LAYER_HEIGHT - NODE_HEIGHT) / 2 - 3;
      d += `C${path[i].x} ${bend} ${to.x} ${bend} ${to.x} ${top(to) - 6}V${
        top(to) + (to.f ? -1 : NODE_HEIGHT)}`;
    });
    return Object.assign(svg("path", {class: "edge", d}), {funcs: [path[0].f, path.at(-1).f]});
  };
  const drawNode = (node) => {
    const {f, x} = node;
    const isArgument = f.kind === "input" || f.kind === "output";
    const box = svg(
      "g",
      {class: isInlined(f) ? "node inlined" : "node"},
      svg(
        "title", {}, `${f.name}: ${typeInWords(f)}, ${regionInWords(f)}\nDouble-click for its code`
      ),
      svg("rect", {
        x: x - node.width / 2,
        y: top(node),
        width: node.width,
        height: NODE_HEIGHT,
        rx: isArgument ? 19 : 6
      }),
      svg("text", {x, y: top(node) + 16}, f.name),
      svg("text", {x, y: top(node) + 30, class: "where"}, whereInWords(f)),
    );
    return Object.assign(
      tint(box, f), {funcs: [f], onclick: () => selectFunc(f), ondblclick: () => goToCode(f)}
    );
  };
  const arrow = svg(
    "marker",
    {
      id: "arrow",
      viewBox: "0 0 8 8",
      refX: 7,
      refY: 4,
      markerWidth: 7,
      markerHeight: 7,
      markerUnits: "userSpaceOnUse",
      orient: "auto"
    },
    svg("path", {d: "M0 0L8 4L0 8z"}),
  );
  const picture = svg(
    "svg", {viewBox: `${left} 0 ${width} ${height}`}, arrow, ...edges.map(drawEdge),
    ...all.filter((node) => node.f).map(drawNode)
  );
  // A wide graph shrinks to fit, as far as stays legible.
  picture.style.width = `clamp(${0.7 * width}px, 100%, ${(rows.length < 9 ? 1.2 : 1) * width}px)`;
  $("graph").replaceChildren(picture);
}
