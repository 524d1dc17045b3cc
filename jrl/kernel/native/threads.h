// Sharing large work with XLA's threads. Which thread does a task never changes its result.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <thread>

#include "routines.h"
#include "xla/ffi/api/ffi.h"

namespace jrl {

class Threads {
 public:
  // Below this many multiplications, waking a thread costs about as much as it saves.
  static constexpr Index kWorthAThread = 1 << 21;

  explicit Threads(xla::ffi::ThreadPool* pool = nullptr) : pool_(pool) {}

  Index useful_for(Index work) const {
    if (!pool_ || work < 2 * kWorthAThread) return 1;
    return std::clamp<Index>(pool_->num_threads(), 1, work / kWorthAThread);
  }

  // Call `task(index, threads)` for each index, where `threads` are those left for it to share.
  template <typename Task>
  void each(Index tasks, Index work, Task task) const {
    const Index helpers = std::min(tasks, useful_for(work)) - 1;
    if (helpers < 1) {
      for (Index index = 0; index < tasks; index++) task(index, *this);
      return;
    }
    // The caller takes tasks too, and waits only for those that have begun. A busy pool therefore
    // delays nothing, and a helper that starts after the return finds no task to touch.
    struct Counts {
      std::atomic<Index> begun{0}, ended{0};
    };
    const auto counts = std::make_shared<Counts>();
    const auto help = [counts, tasks, &task] {
      for (Index index; (index = counts->begun++) < tasks; counts->ended++) task(index, Threads());
    };
    for (Index helper = 0; helper < helpers; helper++) pool_->Schedule(std::function(help));
    help();
    while (counts->ended < tasks) std::this_thread::yield();
  }

 private:
  xla::ffi::ThreadPool* pool_;
};

}  // namespace jrl
