// Put in by build.mjs.
declare const WORKER_SCRIPT: string;
declare const STYLE_SHEET: string;
