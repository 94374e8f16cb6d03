// Picks the diagram that suits a canvas, and maps it to the canvas's pixels.

const MARGIN = 10, LEGIBLE = 11, MOST_ENLARGED = 1.7, LARGEST_CELL = 120, FEW_CELLS = 1024;

class Camera {
  constructor(run) {
    this.run = run;
    this.zoom = 1;
  }

  arrange(diagrams, width, height, look) {
    if (diagrams[0] === this.first && width === this.width && height === this.height) return;
    Object.assign(this, { first: diagrams[0], width, height, look });
    const ratio = devicePixelRatio, margin = 2 * MARGIN * ratio;
    const options = diagrams.map((diagram) => {
      const { bounds, boxes, nameSize } = diagram;
      const most = clamp(Math.min((width - margin) / bounds[2], (height - margin) / bounds[3]), 0.01, MOST_ENLARGED * ratio);
      // Cells of a whole number of pixels make an even grid.
      const cell = diagram.cell * most;
      const fit = cell >= look.shapes_from && !diagram.hidden ? Math.floor(cell) / diagram.cell : most;
      const area = boxes.reduce((sum, { body }) => sum + body[2] * body[3], 0) * fit ** 2;
      // More Funcs are worth smaller panels, but not labels that cannot be read.
      return { diagram, fit, score: area * boxes.length ** 3 * Math.min((nameSize * fit) / ratio / LEGIBLE, 1) ** 12 };
    });
    const { diagram, fit } = options.reduce((best, each) => (each.score > best.score ? each : best));
    this.fit = fit;
    if (diagram !== this.diagram) {
      this.diagram = diagram;
      this.boxes = new Map(diagram.boxes.map((box) => [box.func, box]));
      this.panels = this.run.panels.filter(({ func }) => this.boxes.has(func));
      this.reset();
    }
    this.panBy(0, 0);
  }

  shows(spot) {
    return spot >= 0 && this.boxes.has(this.run.panelOf(spot).func);
  }

  zoomTo(func) {
    const [x, y, width, height] = this.boxes.get(func).rect, margin = 4 * MARGIN * devicePixelRatio;
    this.zoom = Math.max(Math.min((this.width - margin) / width, (this.height - margin) / height) / this.fit, 1);
    this.centre = [x + width / 2, y + height / 2];
  }

  get scale() {
    return this.fit * this.zoom;
  }

  reset() {
    const [x, y, width, height] = this.diagram.bounds;
    this.zoom = 1;
    this.centre = [x + width / 2, y + height / 2];
  }

  /** What lies at the pixel (x, y) stays there. */
  zoomBy(factor, x = this.width / 2, y = this.height / 2) {
    const cells = this.panels.map((panel) => this.boxes.get(panel.func).planes[0][2] / panel.columns);
    const most = Math.max((LARGEST_CELL * devicePixelRatio) / (Math.min(...cells) * this.fit), 2);
    const before = this.zoom;
    this.zoom = clamp(before * factor, 1, most);
    const growth = this.zoom / before - 1;
    this.panBy((this.width / 2 - x) * growth, (this.height / 2 - y) * growth);
    if (this.zoom < 1.001) this.reset();
  }

  panBy(across, down) {
    const [x, y, width, height] = this.diagram.bounds;
    this.centre = [
      clamp(this.centre[0] - across / this.scale, x, x + width),
      clamp(this.centre[1] - down / this.scale, y, y + height),
    ];
  }

  point([x, y]) {
    return [
      Math.round((x - this.centre[0]) * this.scale + this.width / 2 + 0.01),
      Math.round((y - this.centre[1]) * this.scale + this.height / 2 + 0.01),
    ];
  }

  rect([x, y, width, height]) {
    return [...this.point([x, y]), Math.round(width * this.scale), Math.round(height * this.scale)];
  }

  planeRect(panel, plane) {
    return this.rect(this.boxes.get(panel.func).planes[plane]);
  }

  /** In the page's pixels, not the screen's. */
  cellSize(panel) {
    const [, , width, height] = this.planeRect(panel, 0);
    return Math.min(width / panel.columns, height / panel.rows) / devicePixelRatio;
  }

  /** The grid line after each large cell. Few cells can afford to be shapes when smaller. */
  gap(panel) {
    const size = this.cellSize(panel), { shapes_from: shapesFrom, numbers_from: numbersFrom } = this.look;
    if (size >= 2 * shapesFrom) return Math.ceil(devicePixelRatio * (size < numbersFrom ? 1 : 2) - 0.4);
    const few = panel.planes * panel.planeCells <= FEW_CELLS;
    return size >= shapesFrom || (few && size * devicePixelRatio >= shapesFrom - 1) ? 1 : 0;
  }

  blockRect(panel, plane, column, row, columns = 1, rows = 1) {
    const [x, y, width, height] = this.planeRect(panel, plane), gap = this.gap(panel);
    const [left, right] = [column, column + columns].map((at) => Math.floor((width * at) / panel.columns));
    const [top, bottom] = [row, row + rows].map((at) => Math.floor((height * at) / panel.rows));
    return [x + left, y + top, Math.max(right - left - gap, 1), Math.max(bottom - top - gap, 1)];
  }

  cellRect(spot) {
    const panel = this.run.panelOf(spot), { plane, column, row } = panel.placeOf(spot);
    return this.blockRect(panel, plane, column, row);
  }

  cellUnder(x, y) {
    for (const panel of this.panels) {
      for (let plane = 0; plane < panel.planes; plane++) {
        const [left, top, width, height] = this.planeRect(panel, plane);
        const column = Math.floor(((x - left) * panel.columns) / width);
        const row = Math.floor(((y - top) * panel.rows) / height);
        if (column < 0 || column >= panel.columns || row < 0 || row >= panel.rows) continue;
        const cell = panel.spotAt(plane, column, row);
        return panel.holds(cell) ? cell : null;
      }
    }
    return null;
  }

  /** The Func whose panel or labels are at a pixel. */
  funcUnder(x, y) {
    return this.diagram.boxes.find(({ rect }) => {
      const [left, top, width, height] = this.rect(rect);
      return left <= x && x < left + width && top <= y && y < top + height;
    })?.func ?? null;
  }

  reveal(cell) {
    if (this.zoom === 1) return;
    const [x, y, width, height] = this.cellRect(cell), margin = 3 * MARGIN * devicePixelRatio;
    this.panBy(
      clamp(x, margin, this.width - width - margin) - x,
      clamp(y, margin, this.height - height - margin) - y,
    );
  }
}
