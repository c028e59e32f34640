// `import` and `require` share one copy, so that `instanceof` holds across them.
export * from "./index.cjs";
