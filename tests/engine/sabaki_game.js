// Sabaki's own client plays the engine against itself, and prints all that it saw as JSON.
const { Command, Controller } = require("@sabaki/gtp");

async function main([program, ...args]) {
  const engine = new Controller(program, args), seen = { stderr: [], moves: [] };
  engine.on("stderr", ({ content }) => seen.stderr.push(content));
  async function ask(text, onLine) {
    const { error, content } = await engine.sendCommand(Command.fromString(text), onLine);
    if (error) throw new Error(`${text}: ${content}`);
    return content;
  }

  seen.sgf = await ask("1 printsgf");
  seen.version = await ask("version");
  for (const text of ["komi 0", "boardsize 5", "clear_board"]) await ask(text);
  let stopping;
  seen.analysis = await ask("lz-analyze B 1", ({ line }) => {
    if (line.startsWith("info")) stopping ??= ask("protocol_version");
  });
  await stopping;
  while (seen.moves.slice(-2).join() !== "pass,pass") {
    const reply = await ask(`lz-genmove_analyze ${"BW"[seen.moves.length % 2]} 50`);
    seen.moves.push(reply.match(/^play (\w+)$/m)[1]);
  }
  seen.score = await ask("final_score");
  engine.on("stopped", ({ signal }) => console.log(JSON.stringify({ ...seen, status: signal })));
  await engine.stop(60_000);
}

main(process.argv.slice(2));
