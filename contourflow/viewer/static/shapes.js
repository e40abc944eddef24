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

// Points through a homography of nine numbers, row by row. None are left if one lies behind the
// camera, since the shape would then turn inside out.
export function projected(points, [a, b, c, d, e, f, g, h, i]) {
  const depthOf = ([x, y]) => g * x + h * y + i;
  const determinant = a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g);
  if (points.some((point) => depthOf(point) * determinant <= 0)) return [];
  const moved = ([x, y]) => [a * x + b * y + c, d * x + e * y + f];
  return points.map((point) => moved(point).map((at) => at / depthOf(point)));
}

// The adjugate, which is as good as the inverse for a homography.
export const inverted = ([a, b, c, d, e, f, g, h, i]) => [
  ...[e * i - f * h, c * h - b * i, b * f - c * e],
  ...[f * g - d * i, a * i - c * g, c * d - a * f],
  ...[d * h - e * g, b * g - a * h, a * e - b * d],
];

// The way that each side of a line lies on the screen, left or up first. A `side` is as it is
// stored: seen from the line's first point towards its second.
export function sidesOf([[x0, y0], [x1, y1]]) {
  const isUpright = Math.abs(y1 - y0) >= Math.abs(x1 - x0);
  const sides = (isUpright ? y1 < y0 : x1 > x0) ? ["left", "right"] : ["right", "left"];
  const ways = isUpright ? ["left", "right"] : ["up", "down"];
  return sides.map((side, at) => ({ side, way: ways[at] }));
}

// A line that is drawn again keeps its sides, and so their names and totals.
export function alignedWith([from, to], [start, end]) {
  const along = (axis) => (to[axis] - from[axis]) * (end[axis] - start[axis]);
  return along(0) + along(1) < 0 ? [to, from] : [from, to];
}

// The part of the smaller box that is in the larger.
export function overlap(one, other) {
  const [width, height] = [0, 1].map((axis) => {
    const end = Math.min(one[axis] + one[axis + 2], other[axis] + other[axis + 2]);
    return Math.max(end - Math.max(one[axis], other[axis]), 0);
  });
  return (width * height) / Math.min(one[2] * one[3], other[2] * other[3]);
}

export function nearestOnSegment([x, y], [x0, y0], [x1, y1]) {
  const [dx, dy] = [x1 - x0, y1 - y0];
  const along = ((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1);
  const share = Math.min(Math.max(along, 0), 1);
  return [x0 + share * dx, y0 + share * dy];
}
