// The script of an exported page, whose viewer and data are in two elements before it.
import { fromBase64, importViewer } from "../data/packet";

const textOf = (id: string) => document.getElementById(id)!.textContent!;

importViewer("page", async () => fromBase64(textOf("viewer")))
  .then((viewer) => viewer.mountPage(JSON.parse(textOf("archive")), document.body))
  .catch((error) => document.body.append(`The explorer could not start: ${error}`));
