-- The page's 3-D view, in JavaScript. It reads `chains`, which list [x, y, z, pLDDT] for each CA, and `bands`.
return [==[
const canvas = document.querySelector("canvas"), pen = canvas.getContext("2d");
const byChain = document.querySelector("#by-chain");
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const mix = (a, p, b, q) => [0, 1, 2].map(i => a[i] * p + b[i] * q);
const unit = a => mix(a, 1 / (Math.hypot(...a) || 1), a, 0);
const cross = (a, b) => [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]];

const atoms = chains.flat();
const centre = atoms.reduce((sum, atom) => mix(sum, 1, atom, 1 / atoms.length), [0, 0, 0]);
for (const atom of atoms) atom.splice(0, 3, ...mix(atom, 1, centre, -1));
const radius = atoms.reduce((most, atom) => Math.max(most, Math.sqrt(dot(atom, atom))), 4) + 2;

// A Catmull-Rom spline through each chain, in pieces that are drawn from the back.
const steps = atoms.length > 1000 ? 2 : 6, pieces = [];
chains.forEach((chain, place) => chain.forEach((atom, i) => {
  const [a, b, c, d] = [-1, 0, 1, 2].map(k => chain[Math.max(0, Math.min(chain.length - 1, i + k))]);
  const at = t => [0, 1, 2].map(k => b[k] + t / 2 * (c[k] - a[k]
    + t * (2 * a[k] - 5 * b[k] + 4 * c[k] - d[k] + t * (3 * (b[k] - c[k]) + d[k] - a[k]))));
  for (let step = 0; step < steps && (b !== c || i === 0); step++) {
    const plddt = (2 * step < steps ? b : c)[3];
    const ends = {from: at(step / steps), to: at((step + 1) / steps)};
    // Its outline lies a little behind it, and so behind its neighbours too.
    pieces.push({...ends, behind: 1.5, width: 1.3, colour: "#2a3140"}, {...ends, behind: 0, width: 1,
      colour: bands.find(band => plddt >= band[0])[1], hue: `hsl(${210 + place * 137.5} 65% 55%)`});
  }
}));

// The first view shows the two directions in which the atoms spread most.
function widest(start, across) {
  const flat = v => unit(mix(v, 1, across, -dot(v, across)));
  let axis = flat(start);
  for (let i = 0; i < 30; i++)
    axis = flat(atoms.reduce((sum, atom) => mix(sum, 1, atom, dot(atom, axis)), axis));
  return axis;
}
let right = widest([1, 0.3, 0.2], [0, 0, 0]), up = widest([0.2, 1, 0.3], right), zoom = 1;

function draw() {
  const size = canvas.width = canvas.height = Math.round(canvas.clientWidth * devicePixelRatio);
  const scale = zoom * size / 2 / radius, near = cross(right, up), width = Math.min(1.2 * scale, zoom * size / 45);
  for (const piece of pieces) piece.depth = (dot(piece.from, near) + dot(piece.to, near)) / 2 - piece.behind;
  pen.lineCap = "round";
  for (const piece of pieces.sort((a, b) => a.depth - b.depth)) {
    pen.strokeStyle = byChain?.checked && piece.hue || piece.colour;
    pen.lineWidth = width * piece.width * (1 + 0.3 * piece.depth / radius);
    pen.beginPath();
    for (const p of [piece.from, piece.to]) pen.lineTo(size / 2 + scale * dot(p, right), size / 2 - scale * dot(p, up));
    pen.stroke();
  }
}

canvas.onpointerdown = event => canvas.setPointerCapture(event.pointerId);
canvas.onpointermove = event => {
  if (!event.buttons) return;
  const x = event.movementX / 100, y = event.movementY / 100;
  right = unit(mix(right, Math.cos(x), cross(right, up), Math.sin(x)));
  up = unit(mix(up, Math.cos(y), cross(right, up), -Math.sin(y)));
  draw();
};
canvas.onwheel = event => {
  event.preventDefault();
  zoom = Math.max(0.5, Math.min(10, zoom * (event.deltaY < 0 ? 1.1 : 1 / 1.1)));
  draw();
};
byChain?.addEventListener("change", draw);
addEventListener("resize", draw);
draw();
]==]
