// The script of an exported page, whose viewer and data are in two elements before it.
import { fromBase64 } from "../data/packet";
import { importViewer } from "./bundle";

const textOf = (id: string) => document.getElementById(id)!.textContent!;

importViewer(fromBase64(textOf("viewer")))
  .then((viewer) => viewer.mountPage(JSON.parse(textOf("archive")), document.querySelector("main")!))
  .catch((error) => document.body.append(`The explorer could not start: ${error}`));
