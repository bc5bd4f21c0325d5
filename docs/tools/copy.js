// Copy takes an example's statements, without prompts or outputs. A blank line ends a block, as Python's prompt needs.
for (const code of document.querySelectorAll("pre > code")) {
  const statements = code.textContent.match(/^>>> .*(\n\.\.\.( .*)?$)*/gm);
  if (statements && code.textContent.startsWith(">>> ")) {
    const bare = statements.map((text) => text.replace(/^(>>>|\.\.\.) ?/gm, "") + (text.includes("\n") ? "\n" : ""));
    code.dataset.copy = bare.join("\n");
  }
}
