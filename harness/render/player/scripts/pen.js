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

  ring(x, y, radius, colour, thickness) {
    Object.assign(this.context, { strokeStyle: css(colour), lineWidth: thickness });
    this.context.beginPath();
    this.context.arc(x, y, radius, 0, 2 * Math.PI);
    this.context.stroke();
  }

  /** With rounded corners, and a head on its last stretch, which is level. */
  arrow(corners, colour, head, thickness, dotted) {
    const { context } = this, [x, y] = corners.at(-1), back = x > corners.at(-2)[0] ? head : -head;
    const points = [...corners.slice(0, -1), [x - back, y]];
    const towards = ([x0, y0], [x1, y1]) => {
      const share = Math.min(head / (Math.hypot(x1 - x0, y1 - y0) || 1), 0.5);
      return [x0 + share * (x1 - x0), y0 + share * (y1 - y0)];
    };
    this.trace([points[0]]);
    for (let at = 1; at < points.length - 1; at++) {
      context.lineTo(...towards(points[at], points[at - 1]));
      context.quadraticCurveTo(...points[at], ...towards(points[at], points[at + 1]));
    }
    context.lineTo(...points.at(-1));
    Object.assign(context, { strokeStyle: css(colour), lineWidth: thickness, lineCap: "butt" });
    context.setLineDash(dotted ? [2.5 * thickness, 2.5 * thickness] : []);
    context.stroke();
    context.setLineDash([]);
    this.polygon([[x, y], [x - back, y - head / 2], [x - back, y + head / 2]], colour);
  }

  text(text, x, y, size, colour, { bold = false, align = "left", halo = null } = {}) {
    const font = `${bold ? "700 " : ""}${size.toFixed(1)}px ${this.family}`;
    Object.assign(this.context, { font, fillStyle: css(colour), textAlign: align });
    if (halo !== null) Object.assign(this.context, { strokeStyle: css(halo), lineWidth: size / 3, lineJoin: "round" }).strokeText(text, x, y);
    this.context.fillText(text, x, y);
  }
}
