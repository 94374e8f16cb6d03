// Draws shapes and monospaced text on a canvas, in the screen's own pixels.

class Pen {
  constructor(canvas) {
    this.context = canvas.getContext("2d");
    this.family = getComputedStyle(document.documentElement).getPropertyValue("--mono");
  }

  fill(x, y, width, height, colour) {
    this.context.fillStyle = css(colour);
    this.context.fillRect(x, y, width, height);
  }

  /** A border just outside a rectangle. */
  frame([x, y, width, height], colour, thickness, dashes = []) {
    const { context } = this;
    Object.assign(context, { strokeStyle: css(colour), lineWidth: thickness, lineJoin: "miter", lineCap: "butt" });
    context.setLineDash(dashes);
    context.strokeRect(x - thickness / 2, y - thickness / 2, width + thickness, height + thickness);
    context.setLineDash([]);
  }

  trace(points) {
    this.context.beginPath();
    for (const [x, y] of points) this.context.lineTo(x, y);
  }

  line(points, colour, thickness) {
    Object.assign(this.context, { strokeStyle: css(colour), lineWidth: thickness, lineJoin: "round", lineCap: "round" });
    this.trace(points);
    this.context.stroke();
  }

  polygon(points, colour) {
    this.context.fillStyle = css(colour);
    this.trace(points);
    this.context.fill();
  }

  disc(x, y, radius, colour) {
    this.context.fillStyle = css(colour);
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    this.context.fill();
  }

  /** Every arrow ends pointing right. */
  arrow(points, colour, head, thickness) {
    const [x, y] = points.at(-1);
    this.line([...points.slice(0, -1), [x - head, y]], colour, thickness);
    this.polygon([[x, y], [x - head, y - 0.6 * head], [x - head, y + 0.6 * head]], colour);
  }

  text(text, x, y, size, colour, { bold = false, align = "left", room = Infinity } = {}) {
    const fitting = Math.max(Math.floor(room / (0.6 * size) + 1), 2);
    const font = `${bold ? "700 " : ""}${size.toFixed(1)}px ${this.family}`;
    Object.assign(this.context, { font, fillStyle: css(colour), textAlign: align });
    this.context.fillText(text.length > fitting ? `${text.slice(0, fitting - 2)}…` : text, x, y);
  }
}
