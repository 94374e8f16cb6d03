// Converts between a Func's coordinates, its spots, and the cells of its planes.
// A cell on the screen is one spot, or three for a colour, and goes by its first spot.

class Panel {
  constructor(data) {
    Object.assign(this, data);
    this.planeCells = this.columns * this.rows;
    this.endSpot = this.firstSpot + this.planes * this.planeCells * this.channels;
  }

  spotAt(plane, column, row) {
    return this.firstSpot + ((plane * this.rows + row) * this.columns + column) * this.channels;
  }

  placeOf(spot) {
    const cell = Math.floor((spot - this.firstSpot) / this.channels);
    return {
      plane: Math.floor(cell / this.planeCells),
      column: cell % this.columns,
      row: Math.floor(cell / this.columns) % this.rows,
    };
  }

  cellOf(spot) {
    return spot - ((spot - this.firstSpot) % this.channels);
  }

  spotsOf(cell) {
    return Array.from({ length: this.channels }, (_, channel) => cell + channel);
  }

  elementOf(spot) {
    return Math.floor((spot - this.firstSpot) / this.elementStride);
  }

  /** How many spots along each axis a spot lies. */
  indicesOf(spot) {
    const offset = (spot - this.firstSpot) % this.elementStride;
    return this.axes.map(({ low, high, step, stride }) =>
      Math.floor(offset / stride) % Math.ceil((high - low + 1) / step));
  }

  pointOf(spot) {
    return this.indicesOf(spot).map((index, at) => this.axes[at].low + index * this.axes[at].step);
  }

  /** The cell that shows a point, or null if the panel has none. */
  cellAt(point, tupleElement) {
    const inside = this.axes.every(({ low, high }, at) => low <= point[at] && point[at] <= high);
    if (!inside || point.length !== this.axes.length || !this.types[tupleElement]) return null;
    const offsets = this.axes.map(({ low, step, stride }, at) =>
      Math.floor((point[at] - low) / step) * stride);
    const first = this.firstSpot + tupleElement * this.elementStride;
    return this.cellOf(offsets.reduce((sum, offset) => sum + offset, first));
  }

  /** False for the padding after the end of a vector that wraps. */
  holds(cell) {
    return Math.floor((cell - this.firstSpot) / this.channels) % this.planeCells < this.realCells;
  }

  /** As in `f(3, 4)`, `f(0..3, 4)` where points share the cell, or `f(3, 4)[1]` in a Tuple. */
  nameOf(cell, oneChannel = false) {
    return this.nameOfAll(oneChannel ? [cell] : this.spotsOf(cell));
  }

  /** The smallest box around some spots. */
  nameOfAll(spots) {
    const points = spots.map((spot) => this.pointOf(spot)), elements = new Set(spots.map((spot) => this.elementOf(spot)));
    const coordinates = this.axes.map(({ high, step }, at) => {
      const first = points.reduce((least, point) => Math.min(least, point[at]), high);
      const last = Math.min(points.reduce((most, point) => Math.max(most, point[at]), first) + step - 1, high);
      return last > first ? `${first}..${last}` : first;
    });
    const suffix = this.types.length > 1 && elements.size === 1 ? `[${[...elements]}]` : "";
    return `${this.name}(${coordinates.join(", ")})${suffix}`;
  }

  /** The blocks of cells between two corners: [plane, column, row, columns, rows] for each. */
  blocksBetween(from, to) {
    const start = this.placeOf(from), end = this.placeOf(to);
    const wraps = this.axes.length === 1 && end.row > start.row;
    const [column, columns] = wraps ? [0, this.columns] : [start.column, end.column - start.column + 1];
    const lows = this.indicesOf(from), highs = this.indicesOf(to), blocks = [];
    for (let plane = 0; plane < this.planes; plane++) {
      const indices = this.indicesOf(this.spotAt(plane, 0, 0));
      if (this.slicedAxes.every((at) => lows[at] <= indices[at] && indices[at] <= highs[at])) {
        blocks.push([plane, column, start.row, columns, end.row - start.row + 1]);
      }
    }
    return blocks;
  }
}
