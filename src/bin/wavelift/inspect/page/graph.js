// Draws the control-flow graph. Blocks come in an order in which only a loop's edges lead back.

const BLOCK = { width: 84, height: 22, across: 94, down: 44 };
const TRACK = { gap: 7, most: 6 };

function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// Gives each block its row, below all that lead to it, and its place in that row.
function layOut(blocks) {
  const places = blocks.map(() => ({ row: 0 }));
  const counts = [];
  blocks.forEach(({ next }, index) => {
    const place = places[index];
    place.slot = counts[place.row] ?? 0;
    counts[place.row] = place.slot + 1;
    for (const to of next.filter((to) => to > index)) places[to].row = Math.max(places[to].row, place.row + 1);
  });
  const widest = counts.reduce((most, count) => Math.max(most, count), 1);
  for (const place of places) {
    place.x = ((widest - counts[place.row]) / 2 + place.slot + 0.5) * BLOCK.across;
    place.y = place.row * BLOCK.down + 16;
  }
  return { places, width: widest * BLOCK.across, height: counts.length * BLOCK.down + 16 };
}

// Gives each edge that passes rows a track beside the blocks, the shortest nearest. Says how many tracks there are.
function assignTracks(edges) {
  const tracks = [];
  for (const edge of edges.sort((a, b) => a.last - a.first - (b.last - b.first))) {
    const isFree = (rows) => !rows.slice(edge.first, edge.last + 1).includes(true);
    edge.track = tracks.findIndex(isFree);
    if (edge.track < 0) edge.track = tracks.length < TRACK.most ? tracks.push([]) - 1 : TRACK.most - 1;
    for (let row = edge.first; row <= edge.last; row++) tracks[edge.track][row] = true;
  }
  return tracks.length;
}

class Graph {
  // `steps` are those of the traced lane, whose way is drawn in colour.
  constructor(page, { blocks, error }, steps) {
    this.name = "Graph";
    this.page = page;
    this.blocks = blocks;
    this.view = element("div", { className: "drawing" });
    this.node = element("article", { className: "graph" }, element("h2", {}, this.name), this.view);
    this.node.dataset.name = this.name;
    if (error) this.view.before(element("p", { className: "error" }, error));

    const { places, width, height } = layOut(blocks);
    this.places = places;
    const ran = new Set(steps.map((step) => step.pc));
    const taken = new Set(steps.slice(1).map((step, before) => `${steps[before].pc} ${step.pc}`));
    const edges = blocks.flatMap(({ next, pcs }, from) =>
      next.map((to) => {
        const rows = [places[from].row, places[to].row];
        const wasTaken = taken.has(`${pcs.at(-1)} ${blocks[to].pcs[0]}`);
        return { from: places[from], to: places[to], isBack: to <= from, first: Math.min(...rows), last: Math.max(...rows), wasTaken };
      }),
    );
    const left = 10 + TRACK.gap * assignTracks(edges.filter((edge) => edge.isBack));
    const right = 10 + TRACK.gap * assignTracks(edges.filter((edge) => !edge.isBack && edge.last > edge.first + 1));
    const arrow = svg("path", { d: "M0 0L6 3L0 6z" });
    const head = { id: "arrow", markerWidth: 6, markerHeight: 6, refX: 6, refY: 3, orient: "auto", markerUnits: "userSpaceOnUse" };
    const size = { width: left + width + right, height };
    const drawing = svg("svg", { ...size, viewBox: `${-left} 0 ${size.width} ${height}` }, svg("marker", head, arrow));
    for (const edge of edges) drawing.append(this.edge(edge, width));
    this.shapes = blocks.map((block, index) => drawing.appendChild(this.block(block, places[index], ran.has(block.pcs[0]))));
    this.view.append(drawing);
    this.node.style.flexBasis = Math.min(Math.max(size.width + 16, 130), 340) + "px";
  }

  edge({ from, to, isBack, track, wasTaken }, width) {
    const below = from.y + BLOCK.height;
    const side = isBack ? -TRACK.gap * (track + 0.5) : width + TRACK.gap * (track + 0.5);
    const aside = isBack ? -22 : 22;
    const d =
      track === undefined
        ? `M${from.x} ${below}C${from.x} ${below + 12} ${to.x} ${to.y - 16} ${to.x} ${to.y}`
        : `M${from.x + aside} ${below}v6H${side}V${to.y - 11}H${to.x + aside}V${to.y}`;
    return svg("path", { d, class: `${isBack ? "back" : ""} ${wasTaken ? "ran" : ""}`, "marker-end": "url(#arrow)" });
  }

  block({ pcs }, { x, y }, hasRun) {
    const box = svg("rect", { x: x - BLOCK.width / 2, y, width: BLOCK.width, height: BLOCK.height, rx: 5 });
    const label = svg("text", { x, y: y + 15 }, pcs.length > 0 ? `${hex(pcs[0])} ·${pcs.length}` : "join");
    const shape = svg("g", { class: hasRun ? "ran" : "" }, svg("title", {}, `${pcs.length} instructions`), box, label);
    shape.addEventListener("click", () => this.page.hold(pcs[0], this));
    return shape;
  }

  light() {
    const { pc, litPcs } = this.page;
    this.blocks.forEach(({ pcs }, index) => {
      this.shapes[index].classList.toggle("pointed", pc >= pcs[0] && pc <= pcs.at(-1));
      this.shapes[index].classList.toggle("lit", litPcs.size > 0 && pcs.some((own) => litPcs.has(own)));
    });
  }

  revealPc(pc) {
    const place = this.places[this.blocks.findIndex(({ pcs }) => pcs.includes(pc))];
    const { scrollTop, clientHeight } = this.view;
    if (place && (place.y < scrollTop || place.y + BLOCK.height > scrollTop + clientHeight)) {
      this.view.scrollTop = place.y - clientHeight / 3;
    }
  }
}
