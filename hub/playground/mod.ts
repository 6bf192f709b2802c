// Not one of the package's exports: the CLI alone serves these pages.
export { createPages, type PagesOptions } from "./pages.ts";
export type { Guest } from "./_guest_token.ts";
