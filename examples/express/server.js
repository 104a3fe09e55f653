// A job API that passes `chaoslab check target.toml`. Start it with: npm ci && npm start
import { createApp } from "./app.js";
import { Exports } from "./exports.js";

const { PORT = 3000, JOB_SECONDS = 4 } = process.env;

const app = createApp(new Exports(Number(JOB_SECONDS)));
const server = app.listen(Number(PORT), "127.0.0.1", (error) => {
  if (error) throw error;
  console.log(`http://127.0.0.1:${server.address().port}`);
});
