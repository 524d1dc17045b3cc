// What XLA and Python call: handlers for layers, steps and draws, and which instruction sets this
// CPU has.
#include <cstring>
#include <string_view>

#include "convolution.h"
#include "layers.h"
#include "steps.h"
#include "xla/ffi/api/ffi.h"

namespace jrl {
namespace {

namespace ffi = xla::ffi;
using Buffer = ffi::Buffer<ffi::F32>;

const Routines* routines_for(std::string_view name) {
#if defined(JRL_X86)
  if (name == "avx512" && __builtin_cpu_supports("avx512f")) return &avx512;
  if (name == "avx2" && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    return &avx2;
  }
#endif
  return name == "portable" ? &portable : nullptr;
}

ffi::Error unsupported() {
  return ffi::Error::InvalidArgument("This CPU lacks the kernel's instructions.");
}

// Return one matrix of a stack `[..., rows, columns]`. An axis of 1 is broadcast, as in NumPy.
Matrix member_of(Buffer stack, Buffer whole, Index member) {
  if (stack.element_count() == 0) return {};
  const auto shape = stack.dimensions(), members = whole.dimensions();
  const Index rows = shape[shape.size() - 2], columns = shape.back();
  Index offset = 0, stride = rows * columns;
  for (Index axis = shape.size() - 3; axis >= 0; axis--) {
    if (shape[axis] > 1) offset += member % members[axis] * stride;
    member /= members[axis];
    stride *= shape[axis];
  }
  return rows_of(stack.typed_data() + offset, rows, columns);
}

// Forward: (x, weights, bias) -> y. Backward: (x, weights, bias, y, dy) -> (dx, dweights, dbias).
ffi::Error run(ffi::ThreadPool pool, ffi::RemainingArgs arguments, ffi::RemainingRets results,
               Activation activation, float epsilon, std::string_view instructions,
               std::string_view layer, ffi::Span<const Index> geometry) {
  const Routines* routines = routines_for(instructions);
  if (!routines) return unsupported();
  Window window{};
  if (layer == "convolution") std::memcpy(&window, geometry.begin(), sizeof window);

  const bool is_back = results.size() > 1;
  const auto pass = layer == "dense"  ? (is_back ? dense_back : dense)
                    : layer == "norm" ? (is_back ? norm_back : norm)
                                      : convolve;
  const auto buffer = [&](size_t i) {
    return i < arguments.size() ? *arguments.get<Buffer>(i)
                                : **results.get<Buffer>(i - arguments.size());
  };
  const Buffer y = buffer(3);
  const Index members = y.element_count() / size(member_of(y, y, 0));
  const Index work = members * work_of(member_of(y, y, 0), member_of(buffer(1), y, 0));
  Threads(&pool).each(members, work, [&](Index member, Threads threads) {
    Matrix m[8] = {};
    for (size_t i = 0; i < (is_back ? 8 : 4); i++) m[i] = member_of(buffer(i), y, member);
    if (m[2].rows == 1) m[2].down = m[7].down = 0;
    pass({*routines, threads, activation, epsilon, window, m[0], m[1], m[2], m[3], m[4], m[5], m[6],
          m[7]});
  });
  return ffi::Error::Success();
}

// The results are some of the arguments themselves, which XLA hands over to be changed.
ffi::Error step(ffi::ThreadPool pool, ffi::RemainingArgs arguments, ffi::RemainingRets,
                std::string_view instructions, std::string_view name, Index numbers, Index leaves) {
  const Routines* routines = routines_for(instructions);
  if (!routines) return unsupported();
  const auto rule = name == "add"     ? add_step
                    : name == "blend" ? blend_step
                    : name == "norm"  ? norm_step
                                      : adam_step;
  const Index members = arguments.get<Buffer>(0)->element_count();
  std::vector<Step::Values> whole(arguments.size());
  Index values = 0;
  for (size_t i = 0; i < whole.size(); i++) {
    const Buffer buffer = *arguments.get<Buffer>(i);
    whole[i] = {buffer.typed_data(), Index(buffer.element_count()) / members};
    values += buffer.element_count();
  }
  Threads(&pool).each(members, 16 * values, [&](Index member, Threads) {
    std::vector<Step::Values> own = whole;
    for (Step::Values& each : own) each.data += member * each.count;
    rule({*routines, own.data(), leaves, numbers});
  });
  return ffi::Error::Success();
}

// `bits` and `split` take keys alone. `fold_in` takes counters too, and either may be one for all.
ffi::Error draw(ffi::Buffer<ffi::U32> keys, ffi::RemainingArgs rest,
                ffi::ResultBuffer<ffi::U32> out, std::string_view instructions, bool makes_keys) {
  const Routines* routines = routines_for(instructions);
  if (!routines) return unsupported();
  const Index count = out->element_count() / (makes_keys ? 2 : 1);
  const Index per_key = 2 * count / keys.element_count();
  Draws draws{keys.typed_data(), nullptr, out->typed_data(), count, per_key, 0, makes_keys};
  if (!rest.empty()) {
    const auto counters = *rest.get<ffi::Buffer<ffi::U32>>(0);
    draws.counters = counters.typed_data();
    draws.counter_step = counters.element_count() > 1;
  }
  routines->draw(draws);
  return ffi::Error::Success();
}

}  // namespace
}  // namespace jrl

XLA_FFI_REGISTER_ENUM_ATTR_DECODING(jrl::Activation);

#pragma GCC visibility push(default)

extern "C" bool jrl_supports(const char* instructions) { return jrl::routines_for(instructions); }

XLA_FFI_DEFINE_HANDLER_SYMBOL(jrl_layer, jrl::run,
                              xla::ffi::Ffi::Bind()
                                  .Ctx<xla::ffi::ThreadPool>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<jrl::Activation>("activation")
                                  .Attr<float>("epsilon")
                                  .Attr<std::string_view>("instructions")
                                  .Attr<std::string_view>("layer")
                                  .Attr<xla::ffi::Span<const jrl::Index>>("window"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(jrl_step, jrl::step,
                              xla::ffi::Ffi::Bind()
                                  .Ctx<xla::ffi::ThreadPool>()
                                  .RemainingArgs()
                                  .RemainingRets()
                                  .Attr<std::string_view>("instructions")
                                  .Attr<std::string_view>("name")
                                  .Attr<jrl::Index>("numbers")
                                  .Attr<jrl::Index>("leaves"));

XLA_FFI_DEFINE_HANDLER_SYMBOL(jrl_draws, jrl::draw,
                              xla::ffi::Ffi::Bind()
                                  .Arg<xla::ffi::Buffer<xla::ffi::U32>>()
                                  .RemainingArgs()
                                  .Ret<xla::ffi::Buffer<xla::ffi::U32>>()
                                  .Attr<std::string_view>("instructions")
                                  .Attr<bool>("makes_keys"));

#pragma GCC visibility pop
