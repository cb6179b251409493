#pragma once

#include "core/formula/formula.h"
#include "core/solve/problem.h"
#include "core/solve/run.h"
#include "core/solve/trail.h"
#include "core/solve/trust_region.h"

// Turns where a method ended into what the user is told.

namespace stepwell {

// Sets the stop reason, the message, `converged` and `succeeded`. `steps` must be set.
void Explain(const Ending& ending, const Formula& formula, const RunOptions& options,
             Summary& summary);

// Sets R², the standard errors, and notes on what the data does not determine.
void AddStatistics(const Formula& formula, Problem& problem, const Basin& basin, Summary& summary);

}  // namespace stepwell
