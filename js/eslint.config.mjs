import tseslint from "typescript-eslint";

export default tseslint.config(...tseslint.configs.recommended, {
  rules: {
    // Users' text must stay text, so nothing is ever parsed as markup.
    "no-restricted-properties": [
      "error",
      { property: "innerHTML" },
      { property: "outerHTML" },
      { property: "insertAdjacentHTML" },
    ],
    "no-restricted-syntax": ["error", "[name='dangerouslySetInnerHTML']"],
    "no-sequences": ["error", { allowInParentheses: false }],
  },
});
