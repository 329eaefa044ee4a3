// Draws `review`, which review_files.py puts before this script.
const { size, columns, moves, losses, points, noise, mistakes, positions } = review;
const PASS = size * size, GRAPH = { width: 400, height: 120 };
const SIDES = { B: "Black", W: "White" }, FILLS = { B: "#111", W: "#fff" };
const OTHER = { B: "W", W: "B" }, BLUE = "#0072b2", RED = "#d55e00";
const byId = (id) => document.getElementById(id);
const percent = (rate) => `${Math.round(100 * rate)}%`;
const signed = (lead) => (lead === null ? "" : `${lead > 0 ? "+" : ""}${lead.toFixed(1)}`);
const centre = (move) => [move % size, Math.floor(move / size)];
const vertex = (move) => (move === PASS ? "pass" : columns[move % size] + (size - centre(move)[1]));
let current = 0;

function draw(parent, tag, attributes, text = "") {
  const shape = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) shape.setAttribute(name, value);
  shape.textContent = text;
  return parent.appendChild(shape);
}

function drawBoard(variation = []) {
  const board = byId("board"), { color, stones, owners, candidates } = positions[current];
  const disc = (move, r, look) => {
    const [cx, cy] = centre(move);
    if (move !== PASS) draw(board, "circle", { cx, cy, r, "stroke-width": 0.03, ...look });
  };
  const label = ([x, y], text, fill) => draw(board, "text", { x, y, fill, "font-size": 0.38 }, text);
  board.replaceChildren();
  board.setAttribute("viewBox", `-1.2 -0.7 ${size + 0.9} ${size + 0.9}`);
  draw(board, "rect", { x: -1.2, y: -0.7, width: "100%", height: "100%", fill: "#e3c08a" });
  for (let line = 0; line < size; line++) {
    const d = `M0 ${line}H${size - 1}M${line} 0V${size - 1}`;
    draw(board, "path", { d, stroke: "#543", "stroke-width": 0.025 });
    label([line, size - 0.2], columns[line], "#543");
    label([-0.85, line], size - line, "#543");
  }
  [...stones].forEach((stone, move) => {
    if (stone !== ".") disc(move, 0.47, { fill: FILLS[stone], stroke: "#111", class: "stone" });
  });
  if (variation.length) {
    variation.forEach((move, number) => {
      const side = number % 2 ? OTHER[color] : color;
      disc(move, 0.47, { fill: FILLS[side], stroke: "#111", class: "variation" });
      if (move !== PASS) label(centre(move), number + 1, FILLS[OTHER[side]]);
    });
    return;
  }
  if (byId("ownership").checked) {
    owners.forEach((owner, move) => {
      const side = Math.abs(owner) * 0.05, [x, y] = centre(move).map((at) => at - side / 2);
      const fill = FILLS[owner > 0 ? "B" : "W"];
      draw(board, "rect", { x, y, width: side, height: side, fill, class: "owner" });
    });
    return;
  }
  if (current) disc(moves[current - 1], 0.14, { fill: RED });
  candidates.forEach(({ line, rate }, order) => {
    disc(line[0], 0.4, { fill: order ? "#6a9fbf" : BLUE });
    if (line[0] !== PASS) label(centre(line[0]), Math.round(100 * rate), "#fff");
  });
  const ring = { fill: "none", stroke: FILLS[color], "stroke-width": 0.08 };
  if (current < moves.length) disc(moves[current], 0.44, ring);
}

function drawGraph() {
  const graph = byId("graph"), { width, height } = GRAPH;
  const x = (index) => (width * index) / Math.max(moves.length, 1);
  const y = (rate) => height * (1 - rate);
  const label = (at, text) => draw(graph, "text", { "font-size": 10, fill: "#555", ...at }, text);
  const span = 5 * Math.ceil(Math.max(1, ...positions.map(({ lead }) => Math.abs(lead))) / 5);
  const share = ({ lead }) => 0.5 + lead / (2 * span);
  graph.replaceChildren();
  for (const rate of [0, 0.5, 1]) {
    draw(graph, "path", { d: `M0 ${y(rate)}H${width}`, stroke: "#ddd" });
    label({ x: -5, y: y(rate) + 3, "text-anchor": "end", fill: BLUE }, (2 * rate - 1) * span);
    label({ x: width + 5, y: y(rate) + 3 }, percent(rate));
  }
  const caption = `Black's lead in points (blue) and win rate (grey), from move 0 to ${moves.length}`;
  label({ x: width / 2, y: height + 14, "text-anchor": "middle" }, caption);
  for (const [of, stroke] of [[({ black }) => black, "#aaa"], [share, BLUE]]) {
    const corners = positions.map((position, index) => `${x(index)},${y(of(position))}`);
    draw(graph, "polyline", { points: corners.join(" "), fill: "none", stroke, "stroke-width": 1.5 });
  }
  for (const index of mistakes) {
    draw(graph, "circle", { cx: x(index + 1), cy: y(share(positions[index + 1])), r: 3, fill: RED });
  }
  draw(graph, "path", { d: `M${x(current)} 0V${height}`, stroke: "#222" });
}

function addRow(table, cells) {
  const row = table.insertRow();
  for (const text of cells) row.insertCell().textContent = text;
  row.tabIndex = 0;
  return row;
}

function show(index) {
  current = Math.min(Math.max(index, 0), moves.length);
  const { color, black, lead, candidates } = positions[current], table = byId("candidates");
  const leader = SIDES[lead < 0 ? "W" : "B"];
  const played = current ? `${SIDES[positions[current - 1].color]} ${vertex(moves[current - 1])}` : "";
  const where = current ? `Move ${current}: ${played}` : "Start";
  byId("status").textContent = `${where}. ${leader} leads by ${Math.abs(lead).toFixed(1)}. Black wins ${percent(black)}.`;
  byId("mover").textContent = `Candidates for ${SIDES[color]}`;
  table.replaceChildren();
  for (const { line, lead, rate, visits } of candidates) {
    const [first, ...rest] = line.map(vertex);
    const row = addRow(table, [first, signed(lead), percent(rate), visits, rest.slice(0, 6).join(" ")]);
    row.onmouseenter = row.onfocus = () => drawBoard(line);
    row.onmouseleave = row.onblur = () => drawBoard();
  }
  drawBoard();
  drawGraph();
}

for (const index of mistakes) {
  const { color, candidates: [{ line }] } = positions[index];
  const played = `${SIDES[color]} ${vertex(moves[index])}`;
  const better = line.slice(0, 4).map(vertex).join(" ");
  const lost = [points[index].toFixed(1), noise[index].toFixed(1), percent(losses[index])];
  const row = addRow(byId("mistakes"), [index + 1, played, ...lost, better]);
  row.onclick = row.onfocus = () => show(index);
}
if (!mistakes.length) addRow(byId("mistakes"), ["None"]);

const steps = { first: -Infinity, back: -1, forward: 1, last: Infinity };
for (const [id, step] of Object.entries(steps)) byId(id).onclick = () => show(current + step);
const keys = { Home: -Infinity, PageUp: -10, ArrowLeft: -1, ArrowRight: 1, PageDown: 10, End: Infinity };
document.onkeydown = (event) => {
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  if (event.key.toLowerCase() === "o") byId("ownership").click();
  if (event.key in keys) {
    event.preventDefault();
    show(current + keys[event.key]);
  }
};
byId("ownership").onchange = () => drawBoard();
byId("board").onwheel = (event) => {
  event.preventDefault();
  show(current + Math.sign(event.deltaY));
};
byId("graph").onclick = ({ clientX, clientY }) => {
  const { x } = new DOMPoint(clientX, clientY).matrixTransform(byId("graph").getScreenCTM().inverse());
  show(Math.round((x / GRAPH.width) * moves.length));
};
show(0);
