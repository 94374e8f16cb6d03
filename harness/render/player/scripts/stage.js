// Draws a run's panels, with their labels, arrows and overlays.

const SMALL_NAME = 13, LARGEST_NAME = 18, MOST_OUTLINES = 200;

class Stage {
  constructor(run, canvas) {
    Object.assign(this, { run, canvas });
    this.pen = new Pen(canvas);
    this.camera = new Camera(run);
    this.cells = new CellPainter(run);
    this.shown = [];
    canvas.addEventListener("contextrestored", () => (this.shown = []));
  }

  draw(palette, view, hovered) {
    const { run, canvas, camera } = this;
    if (!fitPixels(canvas)) return;
    this.palette = palette;
    this.unit = Math.max(Math.round(devicePixelRatio), 1);
    camera.resize(canvas.width, canvas.height);
    const shown = [
      Math.min(run.step, run.end), run.glowsFrom[2], run.selection, palette, view, hovered,
      canvas.width, canvas.height, camera.zoom, ...camera.centre,
    ];
    if (shown.every((each, at) => each === this.shown[at])) return;
    this.shown = shown;
    canvas.closest(".run").classList.toggle("zoomed", camera.zoom > 1);
    this.pen.fill(0, 0, canvas.width, canvas.height, palette.background);
    this.drawGraph();
    this.cells.prepare(palette, view);
    for (const panel of run.panels) this.drawPanel(panel);
    if (run.finished) this.drawRegions();
    if (run.finished && !run.selection) this.drawPaths();
    this.drawOutlines();
    this.drawWorkers();
    if (hovered !== null) this.drawRing(hovered, 1);
    if (run.selection) this.drawRing(run.selection.cell, 2);
  }

  drawGraph() {
    const { camera, pen, palette } = this, { arrows, nodes, nameSize, detailSize } = camera.arrangement;
    // Text grows less than the cells do, and shrinks less too, by leaning into the gutters.
    const [small, large] = [SMALL_NAME, LARGEST_NAME].map((size) => (size * devicePixelRatio) / nameSize);
    const scale = clamp(Math.min(small, 1.2 * camera.scale), Math.min(camera.scale, large), large);
    const head = (nameSize * scale) / 2;
    for (const corners of arrows) {
      pen.arrow(corners.map((corner) => camera.point(corner)), palette.line, head, head / 4.5);
    }
    this.run.nodes.forEach((node, at) => {
      const { box, body, planes, labelled } = nodes[at], room = box[2] * Math.max(camera.scale, scale);
      const own = planes.length ? scale : Math.min(scale, camera.scale); // A dashed box has no gutter.
      const name = nameSize * own, detail = detailSize * own;
      let [x, y, width, height] = camera.rect(body), align = "left";
      if (planes.length) y -= 0.45 * name + 1.3 * detail * node.details.length;
      else {
        pen.frame([x, y, width, height], palette.muted, this.unit, [name / 4, name / 4]);
        [x, align] = [x + width / 2, "center"];
        y += height / 2 + 0.35 * name - 0.65 * detail * node.details.length;
      }
      pen.text(node.name, x, y, name, palette.text, { bold: true, align, room });
      node.details.forEach((text, line) =>
        pen.text(text, x, y + 1.3 * detail * (line + 1), detail, palette.muted, { align, room }));
      if (!labelled) return;
      planes.forEach((plane, index) => {
        const [left, top, , tall] = camera.rect(plane);
        pen.text(node.planeLabels[index], left, top + tall + detail, detail, palette.muted);
      });
    });
  }

  drawPanel(panel) {
    const { camera, canvas, pen } = this, gap = camera.gap(panel);
    const pictures = gap ? null : this.cells.planesOf(panel);
    for (let plane = 0; plane < panel.planes; plane++) {
      const [x, y, width, height] = camera.planeRect(panel, plane);
      if (pictures) {
        pen.context.imageSmoothingEnabled = width < panel.columns;
        pen.context.drawImage(pictures[plane], x, y, width, height);
        continue;
      }
      const columns = visibleSpans(x, width, panel.columns, canvas.width);
      for (const [row, top, tall] of visibleSpans(y, height, panel.rows, canvas.height)) {
        for (const [column, left, wide] of columns) {
          this.cells.drawShape(pen, panel, panel.spotAt(plane, column, row), left, top, wide - gap, tall - gap);
        }
      }
    }
  }

  colourOf(worker, serial) {
    return worker === NONE ? serial : this.palette.workers[worker];
  }

  drawRegions() {
    const { run, camera, pen, palette, unit } = this;
    for (const [number, plane, column, row, columns, rows, worker] of run.regions) {
      const panel = run.panels[number];
      const [x, y, width, height] = camera.blockRect(panel, plane, column, row, columns, rows);
      // Neighbours share a line: the grid's, or else their last pixel.
      const line = camera.gap(panel) || 1, overlap = line - camera.gap(panel);
      pen.frame([x, y, width - overlap, height - overlap], this.colourOf(worker, palette.muted), Math.min(line, unit));
    }
  }

  /** Steps to a neighbour are solid, jumps faint, and the lanes of a vector one thick bar. */
  drawPaths() {
    const { run, camera, pen, palette, unit } = this;
    for (const [number, start, end, inVector, worker] of run.strokes) {
      const size = camera.cellSize(run.panels[number]), pixels = size * devicePixelRatio;
      if (size < 7) continue; // The lines would hide the cells.
      const ends = [start, end].map((spot) => {
        const [x, y, width, height] = camera.cellRect(spot);
        return [x + Math.floor(width / 2) + 0.5, y + Math.floor(height * (size > NUMBERS_FROM ? 0.38 : 0.5)) + 0.5];
      });
      const jumps = !inVector && Math.hypot(ends[0][0] - ends[1][0], ends[0][1] - ends[1][1]) > 1.3 * pixels;
      const thickness = inVector ? pixels / 5 : size >= 30 && !jumps ? 2 * unit : size < 8 ? 1 : unit;
      pen.context.globalAlpha = jumps ? (size < 8 ? 0.2 : 0.4) : 1;
      pen.line(ends, this.colourOf(worker, palette.store), thickness);
    }
    pen.context.globalAlpha = 1;
  }

  drawOutlines() {
    const { run, camera } = this, { from, to, first, end, worker } = run.outlines;
    const thickness = this.unit * (camera.arrangement.nameSize * camera.scale > 12 * devicePixelRatio ? 2 : 1);
    for (let at = 0, drawn = 0; at < from.length && drawn < MOST_OUTLINES; at++) {
      if (run.step < first[at] || run.step >= end[at]) continue;
      const panel = run.panelOf(from[at]), colour = this.colourOf(worker[at], this.palette.text);
      for (const block of panel.blocksBetween(from[at], to[at])) {
        this.pen.frame(camera.blockRect(panel, ...block), colour, thickness);
      }
      drawn++;
    }
  }

  drawWorkers() {
    const { pen, palette, camera } = this;
    const radius = clamp((camera.arrangement.nameSize * camera.scale) / 2, 6 * devicePixelRatio, 9 * devicePixelRatio);
    for (const { worker, spot } of this.run.cursors()) {
      if (worker === WORKERS || spot === NONE) continue;
      const [left, top, width] = camera.cellRect(spot), x = left + width + radius / 3, y = top - radius / 3;
      pen.disc(x, y, radius, palette.workers[worker]);
      pen.text(String(worker + 1), x, y + radius / 2, 1.4 * radius, palette.background, { bold: true, align: "center" });
    }
  }

  /** Never so small that it is lost in a large image. */
  drawRing(cell, thickness) {
    const [x, y, width, height] = this.camera.cellRect(cell);
    const grown = Math.max(Math.round((7 * this.unit - width) / 2), 0);
    const ring = [x - grown, y - grown, width + 2 * grown, height + 2 * grown];
    this.pen.frame(ring, this.palette.background, (thickness + 1) * this.unit);
    this.pen.frame(ring, this.palette.text, thickness * this.unit);
  }
}

/** The index, first pixel and length of each of `count` cells that reaches into 0..limit. */
function visibleSpans(start, length, count, limit) {
  const edge = (at) => start + Math.floor((length * at) / count), spans = [];
  for (let at = Math.max(Math.floor((-start * count) / length), 0); at < count && edge(at) < limit; at++) {
    spans.push([at, edge(at), edge(at + 1) - edge(at)]);
  }
  return spans;
}
