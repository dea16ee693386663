const { window, workspace } = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

exports.activate = async (context) => {
  const command = workspace.getConfiguration("masa").get("command");
  const watcher = workspace.createFileSystemWatcher("**/*.masa");
  context.subscriptions.push(watcher);
  client = new LanguageClient("masa", "masa-spec", { command, args: ["lsp"] }, {
    documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "masa" })),
    synchronize: { fileEvents: watcher },
  });
  try {
    await client.start();
  } catch {
    window.showErrorMessage(`"${command} lsp" did not start. Install masa-spec with its lsp extra, or set masa.command.`);
  }
};

exports.deactivate = () => (client?.isRunning() ? client.stop() : undefined);
