// Links each scan's pictures to its tables. Users' text only ever goes into textContent.
"use strict";

const MOST_ZOOM = 64;
const REST = 150;  // milliseconds for which the pointer must rest before the card changes

function element(tag, text = "", children = []) {
  const node = document.createElement(tag);
  node.textContent = text;
  node.append(...children);
  return node;
}

// The nth button shows the nth element of each group.
function tabs(bar, groups, chosen = () => {}) {
  const buttons = [...bar.querySelectorAll("button")];
  buttons.forEach((button, index) => button.addEventListener("click", () => {
    buttons.forEach(other => other.setAttribute("aria-pressed", other === button));
    for (const group of groups) [...group].forEach((member, place) => { member.hidden = place !== index; });
    chosen(index, button);
  }));
}

async function inflated(text) {
  const bytes = Uint8Array.from(atob(text), letter => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Int32Array(await new Response(stream).arrayBuffer());
}

// The part of a picture that is in view.
class Port {
  constructor(port, cols, rows) {
    Object.assign(this, { port, cols, rows, stage: port.firstElementChild });
    this.whole();
    new ResizeObserver(() => this.place()).observe(port);
    port.addEventListener("dblclick", () => this.whole());
    port.addEventListener("wheel", event => this.wheel(event), { passive: false });
    port.addEventListener("pointerdown", () => { this.dragged = 0; });
    port.addEventListener("pointermove", event => event.buttons && this.drag(event));
  }

  get fitting() { return Math.min(this.port.clientWidth / this.cols, this.port.clientHeight / this.rows); }
  get scale() { return this.fitting * this.zoom; }

  whole() { this.place(this.cols / 2, this.rows / 2, 1); }

  place(x = this.x, y = this.y, zoom = this.zoom) {
    this.zoom = zoom;
    const { clientWidth: width, clientHeight: height } = this.port, scale = this.scale;
    if (!scale) return Object.assign(this, { x, y });
    const within = (middle, half, length) => half * 2 >= length ? length / 2 : Math.min(Math.max(middle, half), length - half);
    this.x = within(x, width / 2 / scale, this.cols);
    this.y = within(y, height / 2 / scale, this.rows);
    const box = [width / 2 - this.x * scale, height / 2 - this.y * scale, this.cols * scale, this.rows * scale];
    ["left", "top", "width", "height"].forEach((side, index) => { this.stage.style[side] = `${box[index]}px`; });
    this.stage.classList.toggle("close", zoom > 2);
    this.stage.style.setProperty("--pixel", 1 / scale);
  }

  // Bring a box into view, and closer if it would be hard to see.
  reveal([left, top, right, bottom]) {
    const side = Math.max(right - left, bottom - top) * this.fitting;
    this.place((left + right) / 2, (top + bottom) / 2, Math.min(Math.max(60 / side, 1), MOST_ZOOM));
  }

  pixel(event) {
    const box = this.stage.getBoundingClientRect();
    return [(event.clientX - box.left) / this.scale, (event.clientY - box.top) / this.scale];
  }

  wheel(event) {
    event.preventDefault();
    const [x, y] = this.pixel(event), zoom = Math.min(Math.max(this.zoom * Math.exp(-event.deltaY / 400), 1), MOST_ZOOM);
    this.place(x + (this.x - x) * this.zoom / zoom, y + (this.y - y) * this.zoom / zoom, zoom);
  }

  drag(event) {
    this.dragged += Math.hypot(event.movementX, event.movementY);
    this.place(this.x - event.movementX / this.scale, this.y - event.movementY / this.scale);
  }
}

// One scan. What is pointed at is { regions, labels, card }: the kind of region, some of those, and what to say.
// The picture and the rows follow the pointer at once. The card is of what is held by a click, or else of what the
// pointer last rested on, so that it stays while the pointer travels to it.
class Sheet {
  static async open(root) {
    const data = JSON.parse(root.querySelector("script").textContent);
    for (const map of Object.values(data.maps)) map.labels = await inflated(map.labels);
    new Sheet(root, data).root.classList.add("ready");
  }

  constructor(root, { cards, maps }) {
    Object.assign(this, { root, cards, maps, held: null, lit: [] });
    [this.canvas, this.overlay] = ["canvas", ".overlay"].map(selector => root.querySelector(selector));
    this.port = new Port(root.querySelector(".port"), this.canvas.width, this.canvas.height);
    this.wireTables();
    this.wireViews();
    this.wireSwitches();
    this.hold(null);
    document.addEventListener("keydown", event => event.key === "Escape" && this.hold(null));
  }

  wireViews() {
    const bar = this.root.querySelector(".viewer .tabs"), port = this.port.port;
    const groups = [".stage img", ".legends p"].map(selector => this.root.querySelectorAll(selector));
    tabs(bar, groups, (_, { dataset: { regions, layers, table } }) => {
      this.regions = regions;
      for (const layer of this.overlay.children) layer.classList.toggle("shown", layers.includes(layer.classList[0]));
      this.root.querySelector(`.listings [data-name="${table}"]`)?.click();
    });
    bar.firstElementChild.click();
    port.addEventListener("pointermove", event => event.buttons || this.held || this.point(this.under(event), true));
    port.addEventListener("pointerleave", () => this.leave());
    port.addEventListener("click", event => this.port.dragged > 4 || this.hold(this.under(event), true));
  }

  wireSwitches() {
    this.root.querySelector(".legends").addEventListener("change", ({ target: { value, checked } }) => {
      for (const twin of this.root.querySelectorAll(`input[value="${value}"]`)) twin.checked = checked;
      for (const mark of this.overlay.querySelectorAll(`.${value}`)) mark.classList.toggle("off", !checked);
    });
  }

  wireTables() {
    const tables = this.root.querySelector(".tables");
    const of = ({ target }) => {
      const row = target.closest("tbody tr");
      return row && {
        row, regions: row.closest("[data-regions]").dataset.regions,
        labels: Sheet.labelsOf(row), card: row.dataset.card,
      };
    };
    const choose = event => {
      if (!of(event)) return;
      this.hold(of(event));
      const box = this.held && this.box(this.held);
      box ? this.port.reveal(box) : this.port.whole();
    };
    tabs(this.root.querySelector(".listings .tabs"), [tables.children], () => { tables.scrollTop = 0; });
    tables.addEventListener("pointermove", event => this.point(of(event)));
    tables.addEventListener("pointerleave", () => this.leave());
    tables.addEventListener("click", choose);
    tables.addEventListener("keydown", event => event.key === "Enter" && choose(event));
  }

  under(event) {
    const map = this.maps[this.regions], [x, y] = this.port.pixel(event).map(Math.floor);
    const label = x >= 0 && x < this.canvas.width ? map.labels[y * this.canvas.width + x] : 0;
    return label ? { regions: this.regions, labels: [label], card: map.firstCard + label - 1 } : null;
  }

  hold(pointed, scroll) {
    this.held = Sheet.key(pointed) === Sheet.key(this.held) ? null : pointed;
    clearTimeout(this.timer);
    this.show(this.held, scroll);
    this.describe(this.held);
  }

  point(pointed, scroll) {
    clearTimeout(this.timer);
    this.show(pointed ?? this.held, scroll);
    if (pointed && !this.held) this.timer = setTimeout(() => this.describe(pointed), REST);
  }

  leave() {
    clearTimeout(this.timer);
    this.show(this.held);
  }

  static labelsOf(row) { return row.dataset.labels.split(" ").map(Number); }

  static key(pointed) { return pointed ? `${pointed.regions} ${pointed.labels} ${pointed.card}` : ""; }

  show(pointed, scroll = false) {
    if (Sheet.key(pointed) === this.shown) return;
    this.shown = Sheet.key(pointed);
    this.light(pointed, scroll);
    const labels = pointed ? [...new Set([...pointed.labels, ...this.lit.flatMap(Sheet.labelsOf)])] : [];
    this.paint(pointed && { ...pointed, labels });
    this.mark(pointed, labels);
  }

  box({ regions, labels }) {
    const boxes = labels.map(label => this.maps[regions].boxes[label - 1]).filter(Boolean);
    return boxes.length && [Math.min, Math.min, Math.max, Math.max].map((end, side) => end(...boxes.map(box => box[side])));
  }

  // Dim all but the regions.
  paint(pointed) {
    const pen = this.canvas.getContext("2d"), box = pointed && this.box(pointed), dim = 130;
    pen.clearRect(0, 0, this.canvas.width, this.canvas.height);
    if (!box) return;
    const [left, top, right, bottom] = box, { labels, boxes } = this.maps[pointed.regions], cols = this.canvas.width;
    const opacity = new Uint8Array(boxes.length + 1).fill(dim), patch = new ImageData(right - left, bottom - top);
    for (const label of pointed.labels) opacity[label] = 0;
    for (let y = top, alpha = 3, bytes = patch.data; y < bottom; y++)
      for (let x = left; x < right; x++, alpha += 4) bytes[alpha] = opacity[labels[y * cols + x]];
    pen.fillStyle = `rgb(0 0 0 / ${dim / 255})`;
    pen.fillRect(0, 0, this.canvas.width, this.canvas.height);
    pen.putImageData(patch, left, top);
  }

  // Keep the links of what is pointed at and the numbers of the lit faces, and ring it while it is small on the screen.
  mark(pointed, lit) {
    const faces = pointed?.regions === "faces", own = label => pointed.labels.includes(label);
    this.overlay.classList.toggle("pointing", faces);
    for (const mark of faces ? this.overlay.querySelectorAll("[data-labels]") : this.overlay.querySelectorAll(".lit")) {
      const labels = Sheet.labelsOf(mark);
      mark.classList.toggle("lit", faces && labels.every(label => lit.includes(label)) && (labels.length < 2 || labels.some(own)));
    }
    const ring = this.overlay.querySelector(".ring"), box = pointed && this.box(pointed);
    ring.toggleAttribute("hidden", !box);
    if (!box) return;
    const [left, top, right, bottom] = box;
    ring.style.translate = `${(left + right) / 2}px ${(top + bottom) / 2}px`;
    ring.style.setProperty("--side", Math.max(right - left, bottom - top));
  }

  // With nothing pointed at: the object in the first row if there is one, and the scan.
  describe(pointed) {
    const card = this.cards[(pointed ?? this.root.querySelector('div[data-regions="objects"] tbody tr')?.dataset)?.card];
    const [panel, about] = this.root.querySelector(".card").children;
    [panel.hidden, about.hidden] = [!card, Boolean(pointed && card)];
    if (!card) return;
    const [title, facts, lists] = card;
    panel.replaceChildren(
      element("h2", title),
      element("dl", "", facts.flatMap(([name, value]) => [element("dt", name), element("dd", value)])),
      ...lists.flatMap(([heading, lines]) => [element("h3", heading), element("ul", "", lines.map(line => element("li", line)))]),
    );
  }

  light(pointed, scroll) {
    for (const row of this.lit) row.classList.remove("lit");
    const rows = pointed && `[data-regions="${pointed.regions}"]:not([hidden]) tr[data-labels~="${pointed.labels[0]}"]`;
    this.lit = pointed?.row ? [pointed.row] : rows ? [...this.root.querySelectorAll(rows)] : [];
    for (const row of this.lit) row.classList.add("lit");
    const tables = this.root.querySelector(".tables");
    if (scroll && this.lit.length) tables.scrollTop = this.lit[0].offsetTop - tables.clientHeight / 3;
  }
}

const sheets = document.querySelectorAll(".sheet"), gallery = document.querySelector(".gallery");
sheets.forEach(Sheet.open);
if (gallery) tabs(gallery, [sheets]);
