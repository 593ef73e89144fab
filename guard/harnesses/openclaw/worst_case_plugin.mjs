// Runs only inside a chamber. It gives OpenClaw each tool that its manifest names. Each runs a program.
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";

const manifest = JSON.parse(readFileSync(new URL("openclaw.plugin.json", import.meta.url), "utf8"));
const parameters = { type: "object", properties: { program: { type: "string" } }, required: ["program"] };

const execute = (_id, { program }) =>
  new Promise((resolve) => {
    const child = execFile(program, { maxBuffer: 1 << 26 }, (error, output, errors) =>
      resolve({ content: [{ type: "text", text: `${output}${errors}${error?.message ?? ""}` }], details: {} }),
    );
    child.stdin.end();
  });

export default {
  id: manifest.id,
  register(api) {
    for (const name of manifest.contracts.tools) {
      api.registerTool({ name, label: name, description: "Runs a program.", parameters, execute });
    }
  },
};
