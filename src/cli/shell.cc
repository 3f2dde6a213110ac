#include "cli/shell.h"

#include <histedit.h>
#include <sys/stat.h>

#include <atomic>
#include <clocale>
#include <csignal>
#include <cstdlib>

#include "base/strings.h"
#include "base/version.h"
#include "cli/commands.h"
#include "engine/sql/tokens.h"

namespace silt::cli {
namespace {

std::atomic<engine::Session*> interrupted_session = nullptr;
std::atomic<bool> was_interrupted = false;

void OnInterrupt(int /*signal*/) {
  was_interrupted = true;
  if (engine::Session* session = interrupted_session) {
    session->Interrupt();  // Only sets an atomic flag.
  }
}

bool IsComplete(const std::string& text) {
  try {
    const std::vector<engine::Token> tokens = engine::Tokenize(text);
    return tokens.size() == 1 || tokens[tokens.size() - 2].Is(";");
  } catch (const engine::SqlError&) {
    return false;  // A quote or comment is still open.
  }
}

class LineEditor {
 public:
  LineEditor()
      : editor_(el_init("silt", stdin, stdout, stderr), el_end),
        history_(history_init(), history_end) {
    constexpr int kHistoryEntries = 1000;
    if (const char* home = std::getenv("HOME")) {
      history_path_ = std::string(home) + "/.silt_history";
    }
    history(history_.get(), &event_, H_SETSIZE, kHistoryEntries);
    history(history_.get(), &event_, H_SETUNIQUE, 1);
    history(history_.get(), &event_, H_LOAD, history_path_.c_str());
    el_set(editor_.get(), EL_EDITOR, "emacs");
    el_set(editor_.get(), EL_HIST, history, history_.get());
    el_set(editor_.get(), EL_CLIENTDATA, this);
    el_set(editor_.get(), EL_PROMPT, Prompt);
    el_set(editor_.get(), EL_BIND, "^R", "em-inc-search-prev", nullptr);
  }

  // Nothing at the end of input, or after a signal.
  std::optional<std::string> Read(bool continues) {
    continues_ = continues;
    int length = 0;
    const char* line = el_gets(editor_.get(), &length);
    return line == nullptr || length <= 0 ? std::nullopt : std::optional<std::string>(line);
  }

  void Remember(std::string_view statement) {
    history(history_.get(), &event_, H_ENTER, std::string(statement).c_str());
    // Statements may hold what only their author should read.
    const mode_t previous = umask(S_IRWXG | S_IRWXO);
    history(history_.get(), &event_, H_SAVE, history_path_.c_str());
    umask(previous);
  }

 private:
  static const char* Prompt(EditLine* editor) {
    LineEditor* self = nullptr;
    el_get(editor, EL_CLIENTDATA, &self);
    return self->continues_ ? "  ... " : "silt> ";
  }

  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
  std::unique_ptr<History, void (*)(History*)> history_;
  HistEvent event_{};
  std::string history_path_;
  bool continues_ = false;
};

}  // namespace

void RunShell(engine::Session& session,
              const std::function<void(const std::string& statements)>& run) {
  std::setlocale(LC_CTYPE, "");
  interrupted_session = &session;
  struct sigaction action{};
  action.sa_handler = OnInterrupt;
  sigaction(SIGINT, &action, nullptr);
  fmt::print("silt {}. End a statement with ; and leave with Ctrl-D. Try SHOW TABLES;\n", kVersion);
  LineEditor editor;
  std::string text;
  while (true) {
    was_interrupted = false;
    const auto line = editor.Read(!text.empty());
    if (!line) {
      fmt::print("\n");
      text.clear();
      if (was_interrupted) {
        continue;
      }
      break;
    }
    text += *line;
    if (ContainsIgnoreCase({"exit", "exit;", "quit", "quit;", "\\q", ".exit", ".quit"},
                           Trim(text))) {
      break;
    }
    if (!IsComplete(text)) {
      continue;
    }
    try {
      if (!Trim(text).empty()) {
        editor.Remember(Trim(text));
        run(text);
      }
    } catch (const std::exception& error) {
      Report(error);
    }
    text.clear();
  }
  interrupted_session = nullptr;
}

}  // namespace silt::cli
