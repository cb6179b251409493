#pragma once

namespace stepwell::cli {

// From now on, the first Ctrl-C only sets Interrupted(), and a second one ends the program.
void CatchOneInterrupt();

bool Interrupted();

}  // namespace stepwell::cli
