// Builds graphviz_ext/static/: the gzipped viewer, the small scripts that start it, and the licences.
import { build } from "esbuild";
import { mkdirSync, readFileSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { gzipSync } from "node:zlib";

const OUT = "../graphviz_ext/static";

async function bundle(entry, options = {}) {
  const common = { bundle: true, minify: true, write: false, charset: "utf8", target: "es2022" };
  const result = await build({ entryPoints: [entry], format: "esm", ...common, ...options });
  return result.outputFiles[0].text;
}

function write(name, content) {
  writeFileSync(`${OUT}/.${name}`, content);
  renameSync(`${OUT}/.${name}`, `${OUT}/${name}`);
}

if (process.argv.includes("--tests")) {
  const entryPoints = readdirSync("test").map((name) => `test/${name}`);
  const outdir = "node_modules/.cache/tests";
  await build({
    entryPoints,
    outdir,
    bundle: true,
    platform: "node",
    format: "esm",
    outExtension: { ".js": ".mjs" },
  });
} else {
  // A classic script, since a page opened from a file may not start a module as a worker.
  const worker = await bundle("src/layout/worker.ts", {
    format: "iife",
    define: { "import.meta.url": '""' },
  });
  const define = {
    // Many hosts have an AMD loader, to which a UMD library would hand itself in place of us.
    define: "undefined",
    WORKER_SCRIPT: JSON.stringify(worker),
    STYLE_SHEET: JSON.stringify(await bundle("src/ui/viewer.css")),
  };
  const { packages } = JSON.parse(readFileSync("package-lock.json", "utf8"));
  // Viz.js comes without a licence file, so the notice speaks for it.
  const licences = Object.keys(packages)
    .filter((folder) => folder && !packages[folder].dev && !folder.endsWith("@viz-js/viz"))
    .map((folder) => `${basename(folder)}:\n\n${readFileSync(`${folder}/LICENSE`, "utf8")}`);
  mkdirSync(OUT, { recursive: true });
  write("viewer.js.gz", gzipSync(await bundle("src/index.ts", { define }), { level: 9 }));
  write("widget.js", await bundle("src/hosts/widget.ts"));
  write("page.js", await bundle("src/hosts/page.ts", { format: "iife" }));
  write("LICENSES.txt", [readFileSync("NOTICE.txt", "utf8"), ...licences].join("\n"));
}
