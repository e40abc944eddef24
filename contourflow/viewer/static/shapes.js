// Geometry, and the SVG paths of what is drawn. Points are [x, y] in the frame's pixels.

export const ring = (points) => `M${points.join("L")}Z`;
export const dot = (point) => `M${point}h0`;
export const outlineOf = (object) => (object?.contours ?? []).map(ring).join("");
export const cornersOf = (zone) => zone.polygon ?? zone.points;
export const distance = ([x0, y0], [x1, y1]) => Math.hypot(x1 - x0, y1 - y0);
export const rectangle = ([x, y, width, height]) => `M${x},${y}h${width}v${height}h${-width}Z`;

export const boxBetween = ([x0, y0], [x1, y1]) => [
  Math.min(x0, x1),
  Math.min(y0, y1),
  Math.abs(x1 - x0),
  Math.abs(y1 - y0),
];

export function circle([x, y], radius) {
  const half = (across) => `a${radius},${radius} 0 0 0 ${across},0`;
  return `M${x - radius},${y}${half(2 * radius)}${half(-2 * radius)}`;
}

// Left and right are as seen along a line, so its direction has to show.
export function arrow([[x0, y0], [x1, y1]], headLength) {
  const scale = headLength / (distance([x0, y0], [x1, y1]) || 1);
  const [dx, dy] = [(x1 - x0) * scale, (y1 - y0) * scale];
  const wings = [0.4, -0.4].map((side) => [x1 - dx - side * dy, y1 - dy + side * dx]);
  return `M${x0},${y0}L${x1},${y1}${ring([[x1, y1], ...wings])}`;
}

export function nearestOnSegment([x, y], [x0, y0], [x1, y1]) {
  const [dx, dy] = [x1 - x0, y1 - y0];
  const along = ((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1);
  const share = Math.min(Math.max(along, 0), 1);
  return [x0 + share * dx, y0 + share * dy];
}
