#include <csignal>

#include "cli/main/command_line.h"

int main(int argc, char** argv) {
  // A full disk or a size limit must show as a failed write, which is then reported.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    return static_cast<int>(silt::cli::CommandLine().Run(argc, argv));
  } catch (const std::exception& error) {
    return static_cast<int>(silt::cli::Report(error));
  }
}
