// Shows a listing of any length: only the rows in sight are in the document.

const ROW_HEIGHT = 18;
const SPARE_ROWS = 20;
// A source file up to this long is drawn whole, so that its lines can wrap.
const MOST_WRAPPED_LINES = 600;

const words = (list) => new Set(list.split(" "));
const KEYWORDS = words(
  "import option fn template pipeline schedule let in over where for if else assert parallel vectorized unrolled " +
    "gpu_block gpu_thread gpu_lane produce allocate launch barrier atomic async prefetch fail return try " +
    "finally function kernel entry_checks check needs from to store",
);
const TYPE = /^(bool|index|handle|heap|stack|register|shared|device|[iuf]\d+|bf16)(x\d+)?$/;

// Each has groups for a comment, a string, a number and a name.
const SYNTAX = {
  weft:
    /(#.*)|("(?:[^"\\]|\\.)*")|(\b0x[\da-f]+|\b\d+(?:\.(?!\.)\d*)?(?:e[-+]?\d+)?)|([a-z_]\w*)/gi,
  stmt:
    /(#.*)|("[^"]*")|(\b\d+(?:\.\d+)?(?:e[-+]?\d+)?)|([a-z_]\w*(?:(?:\[\d+\]|\(\d+\))?\.\w+|\[\d+\](?=[[ ,:]|$)|(?<=\.update|\.reduction)\(\d+\)|'\d+)*)/gi,
  machine: /(\/\/.*|# .*|^\s*; .*)|("[^"]*")|([$#]?-?\b\d\w*)|([%$.]?[a-z_][\w.$]*|%\d+)/gi,
};

function nameClass(syntax, name, text, start) {
  if (syntax === "machine") {
    if (name.startsWith("%")) return "type";
    if (text[start + name.length] === ":" || /^(\.L|\$L)/.test(name)) return "call";
    return /^Op[A-Z]/.test(name) || /^\s+(@\S+\s+)?$/.test(text.slice(0, start)) ? "keyword" : "";
  }
  if (TYPE.test(name)) return "type";
  if (KEYWORDS.has(name) && text[start - 1] !== ".") return "keyword";
  return text[start + name.length] === "(" ? "call" : "";
}

// Pieces of a line, as [start, end, class, name].
function tokens(syntax, text) {
  const pieces = [];
  let done = 0;
  for (const match of text.matchAll(SYNTAX[syntax])) {
    let [whole, comment, string, number, name] = match;
    // In `a[0]` the brackets are an access, unless they name a member of a family.
    if (name?.endsWith("]") && !funcNamed.has(name))
      whole = name = name.slice(0, name.lastIndexOf("["));
    const kind = comment ? "comment"
      : string           ? "string"
      : number           ? "number"
                         : nameClass(syntax, name, text, match.index);
    pieces.push([done, match.index], [
      match.index, (done = match.index + whole.length), kind, kind === "keyword" ? null : name
    ]);
  }
  return [...pieces, [done, text.length]].filter(([start, end]) => end > start);
}

// `query` is in lower case; `name` is the one whose uses are lit.
function colour(syntax, text, query = "", name = null) {
  const hits = [];
  const lower = query && text.toLowerCase();
  for (let at = query ? lower.indexOf(query) : -1; at >= 0;
       at = lower.indexOf(query, at + query.length))
    hits.push(at);
  const line = make("span", "text");
  for (const [start, end, kind, own] of tokens(syntax, text)) {
    const piece = make("span", own && own === name ? `${kind} use` : kind);
    if (own) piece.dataset.name = own;
    let done = start;
    for (const at of hits.filter((at) => at < end && at + query.length > start)) {
      const from = Math.max(at, start);
      piece.append(
        text.slice(done, from),
        make("mark", "", text.slice(from, (done = Math.min(at + query.length, end))))
      );
    }
    piece.append(text.slice(done, end));
    line.append(piece);
  }
  return line;
}

// Gives each line that opens a block the line that ends it.
function findBlocks(lines) {
  const open = [];
  lines.forEach((line, i) => {
    const code = line.text.replace(/"[^"]*"/g, "").replace(/#.*/, "").trim();
    if (code.startsWith("}") && open.length) open.pop().end = code.endsWith("{") ? i - 1 : i;
    if (!code.endsWith("{")) return;
    line.depth = open.length;
    line.folded = code === "entry_checks {" || line.text.endsWith("# rare");
    open.push(line);
  });
}

class Viewer {
  // `look` has the `query` and the lit `name`, and `describe(line)` gives a line's classes.
  constructor(pane, syntax, look, describe, onPick) {
    Object.assign(this, {syntax, look, describe, onPick, lines: [], cursor: -1});
    this.rows = make("div", "rows");
    this.element = make("div", "viewer", this.rows);
    this.element.tabIndex = 0;
    this.ticks = make("div", "ticks");
    pane.append(this.element, this.ticks);
    this.element.onscroll = () => this.draw();
    this.element.onclick = (event) => this.click(event);
    this.element.onkeydown = (event) => this.press(event);
    new ResizeObserver(() => this.draw()).observe(this.element);
  }

  show(lines) {
    if (!lines.isPrepared && this.syntax !== "machine") findBlocks(lines);
    lines.isPrepared = true;
    this.lines = lines;
    this.cursor = -1;
    const widest = lines.reduce((most, line) => Math.max(most, line.text.length), 0);
    this.wraps = this.syntax === "weft" && lines.length <= MOST_WRAPPED_LINES;
    this.element.classList.toggle("wraps", this.wraps);
    this.rows.style.width = this.wraps ? "" : `${widest + 12}ch`;
    this.element.style.setProperty("--digits", String(lines.length).length);
    this.layOut();
    this.element.scrollTo(0, 0);
  }

  layOut() {
    this.visible = [];
    for (let i = 0; i < this.lines.length; i++) {
      this.visible.push(i);
      if (this.lines[i].folded && this.lines[i].end > i) i = this.lines[i].end;
    }
    this.rows.style.height = this.wraps ? "" : `${(this.visible.length + 2) * ROW_HEIGHT}px`;
    this.refresh();
  }

  // After the selection has changed. Ticks beside the scroll bar show where it is.
  refresh() {
    const places = new Set();
    this.visible.forEach((i, row) => {
      if (this.describe(this.lines[i]).includes("chosen"))
        places.add(Math.floor((200 * row) / this.visible.length) / 2);
    });
    const scrolls = this.visible.length * ROW_HEIGHT > this.element.clientHeight;
    this.ticks.replaceChildren(
      ...[...(scrolls ? places : [])].map((top) => Object.assign(make("i"), {style: `top:${top}%`}))
    );
    this.drawn = null;
    this.draw();
  }

  draw() {
    if (!this.visible) return;
    const top = Math.min(Math.floor(this.element.scrollTop / ROW_HEIGHT), this.visible.length);
    const bottom = top + Math.ceil(this.element.clientHeight / ROW_HEIGHT) + 1;
    if (this.drawn && this.drawn[0] <= top && bottom <= this.drawn[1]) return;
    this.drawn = this.wraps ? [0, Infinity] : [Math.max(0, top - SPARE_ROWS), bottom + SPARE_ROWS];
    this.rows.style.paddingTop = `${this.drawn[0] * ROW_HEIGHT + 4}px`;
    this.rows.replaceChildren(...this.visible.slice(...this.drawn).map((i) => this.row(i)));
  }

  row(i) {
    const line = this.lines[i];
    const folds = line.end > i;
    const share = this.look.shareOf(line, this.syntax);
    const row = make(
      "div",
      `row ${this.describe(line)}${line.warned ? " warned" : ""}${line.changed ? " changed" : ""}${
        line === this.look.hit ? " current" : ""}`,
      make("span", "gutter", String(i + 1)),
      make("span", "fold", folds ? (line.folded ? "▸" : "▾") : ""),
      colour(this.syntax, line.text, this.look.query, this.look.name),
      folds && line.folded ? make("span", "folded", `${line.end - i} lines`) : null,
      share ? make("span", "badge", `${share.toFixed(1)}% of the time`) : null,
    );
    row.dataset.line = i;
    if (this.wraps) row.style.setProperty("--hang", `${line.text.search(/\S|$/) + 4}ch`);
    return tint(row, line.func);
  }

  click({target}) {
    const i = Number(target.closest(".row")?.dataset.line ?? -1);
    // A drag selects text to copy, and drawing again would lose it.
    if (i < 0 || !getSelection().isCollapsed) return;
    this.cursor = i;
    if (target.matches(".fold, .folded") && this.lines[i].end > i)
      this.fold((line) => (line === this.lines[i] ? !line.folded : line.folded));
    else
      this.onPick(i, target.closest("[data-name]")?.dataset.name ?? null);
  }

  press(event) {
    const step = {ArrowDown: 1, ArrowUp: -1}[event.key];
    const line = this.lines[this.cursor];
    if (event.key === "Enter" && line)
      this.fold((other) => (other === line ? !other.folded : other.folded));
    const next = step && this.visible[this.visible.indexOf(this.cursor) + step];
    if (next === undefined) return;
    event.preventDefault();
    this.reveal((this.cursor = next));
    this.onPick(next, null);
  }

  fold(isFolded) {
    for (const line of this.lines)
      if (line.end) line.folded = isFolded(line);
    this.layOut();
  }

  // Unfolds what hides a line, and scrolls to it unless it is in sight.
  reveal(i) {
    if (i < 0) return;
    if (!this.visible.includes(i)) {
      this.lines.forEach((line, start) => (line.folded &&= !(start < i && i <= line.end)));
      this.layOut();
    }
    const row = this.visible.indexOf(i);
    const y = this.wraps ? this.rows.children[row].offsetTop : row * ROW_HEIGHT;
    const {scrollTop, clientHeight} = this.element;
    if (y < scrollTop || y > scrollTop + clientHeight - 2 * ROW_HEIGHT)
      this.element.scrollTop = y - clientHeight / 4;
    this.draw();
  }

  revealSelection() {
    // Storage may be declared far from the code that fills it.
    const first = (state, isWanted) =>
      this.lines.findIndex((line) => isWanted(line) && this.describe(line).includes(state));
    const places = [
      first("chosen", (line) => !line.isStorage), first("chosen", () => true),
      first("related", () => true)
    ];
    this.reveal(places.find((i) => i >= 0) ?? -1);
  }
}
