// A convolution, as the product of its patches and a matrix. Each row of x and y is one image.
#pragma once

#include "layers.h"

namespace jrl {

// Call `visit(in_patches, in_images, count)` for each run of values that lies within its image.
template <typename Visit>
void each_run(const Window w, Matrix patches, Matrix images, Visit visit) {
  float* patch = patches.data;
  for (Index image = 0; image < images.rows; image++) {
    for (Index row = 0; row < w.rows; row++) {
      const Index top = row * w.down - w.top, last_line = std::min(w.tall, w.height - top);
      for (Index column = 0; column < w.columns; column++, patch += patches.columns) {
        const Index left = column * w.across - w.left, first = std::max<Index>(0, -left);
        const Index count = (std::min(w.wide, w.width - left) - first) * w.channels;
        for (Index line = std::max<Index>(0, -top); line < last_line; line++) {
          visit(patch + (line * w.wide + first) * w.channels,
                images.at(image, ((top + line) * w.width + left + first) * w.channels), count);
        }
      }
    }
  }
}

inline Matrix patches_of(const Pass& p, Matrix images, Scratch& space) {
  const Window w = p.window;
  const Matrix patches = space.matrix(images.rows * w.rows * w.columns, p.weights.rows);
  const bool is_padded = (w.rows - 1) * w.down + w.tall > w.height ||
                         (w.columns - 1) * w.across + w.wide > w.width;
  if (is_padded) clear(patches);
  each_run(w, patches, images, [](float* to, const float* from, Index count) {
    // The runs are too short to pay for a call.
    for (; count >= 4; count -= 4, to += 4, from += 4) std::memcpy(to, from, 16);
    for (Index i = 0; i < 3; i++) {
      if (i < count) to[i] = from[i];
    }
  });
  return patches;
}

// Images go in groups, whose patches stay in the cache. A share is the groups of one thread.
struct Groups {
  Index images, size, count, work, shares;

  explicit Groups(const Pass& p) : images(p.x.rows), work(jrl::size(p.y) * p.weights.rows) {
    size = std::max<Index>(1, 192 / (p.window.rows * p.window.columns));
    count = (images + size - 1) / size;
    // Not from the number of threads, on which the order of a sum must not depend.
    shares = std::clamp<Index>(work / Threads::kWorthAThread, 1, std::min<Index>(count, 16));
  }

  template <typename Visit>
  void each(Threads threads, Visit visit) const {
    threads.each(shares, work, [&](Index share, Threads) {
      for (Index first = share * size; first < images; first += shares * size) {
        visit(share, first, std::min(size, images - first));
      }
    });
  }
};

inline Matrix pixels_of(const Pass& p, Matrix images) {
  return rows_of(images.data, size(images) / p.weights.columns, p.weights.columns);
}

inline void convolve(const Pass& p) {
  Groups(p).each(p.threads, [&](Index, Index first, Index count) {
    Scratch space;
    p.routines.multiply(pixels_of(p, p.y.slice(first, count)),
                        patches_of(p, p.x.slice(first, count), space), p.weights, p.bias,
                        p.activation);
  });
}

inline void convolve_back(const Pass& p) {
  const Groups groups(p);
  // Each share sums into a matrix of its own: the weights' gradient, and under it the bias's.
  const Index inputs = p.weights.rows, outputs = p.weights.columns, each = (inputs + 1) * outputs;
  std::vector<float> sums(groups.shares * each);
  clear(p.dx);
  groups.each(p.threads, [&](Index share, Index first, Index count) {
    Scratch slopes, space;
    const Matrix sum = rows_of(&sums[share * each], inputs + 1, outputs), own = sum.slice(0, inputs);
    const Matrix g = before_activation(p, pixels_of(p, p.dy.slice(first, count)),
                                       pixels_of(p, p.y.slice(first, count)), sum.slice(inputs, 1),
                                       slopes);
    if (p.dweights.data) {
      const Matrix patches = patches_of(p, p.x.slice(first, count), space);
      p.routines.multiply(own, patches.transposed(), g, own, Activation::kLinear);
    }
    if (p.dx.data) {
      const Matrix dpatches = space.matrix(g.rows, inputs);
      p.routines.multiply(dpatches, g, p.weights.transposed(), {}, Activation::kLinear);
      each_run(p.window, dpatches, p.dx.slice(first, count), [](float* from, float* to, Index n) {
        for (Index i = 0; i < n; i++) to[i] += from[i];
      });
    }
  });
  p.routines.add_rows(rows_of(sums.data(), 1, each),
                      rows_of(sums.data() + each, groups.shares - 1, each));
  if (p.dweights.data) std::copy_n(sums.data(), inputs * outputs, p.dweights.data);
  if (p.dbias.data) std::copy_n(&sums[inputs * outputs], outputs, p.dbias.data);
}

}  // namespace jrl
