// A convolution, as the product of its patches and a matrix. Each row of x and y is one image.
#pragma once

#include "layers.h"

namespace jrl {

// An image with its padding, as a row for each line, and the part of that which is the image.
struct Padded {
  Matrix whole, inner;

  explicit Padded(const Window w) {
    const Index height = std::max(w.top + w.height, (w.rows - 1) * w.down + w.tall);
    const Index width = std::max(w.left + w.width, (w.columns - 1) * w.across + w.wide);
    whole = scratch(kImage, height, width * w.channels);
    inner = {whole.at(w.top, w.left * w.channels), w.height, w.width * w.channels, whole.down, 1};
  }
};

// Call `visit(in_patches, in_image)` for each line of the patches of each row of pixels.
template <typename Visit>
void each_line(const Window w, Matrix patches, Matrix lines, Visit visit) {
  const Index run = w.wide * w.channels;
  for (Index row = 0; row < w.rows; row++) {
    for (Index line = 0; line < w.tall; line++) {
      visit(Matrix{patches.at(row * w.columns, line * run), w.columns, run, patches.down, 1},
            Matrix{lines.at(row * w.down + line), w.columns, run, w.across * w.channels, 1});
    }
  }
}

inline Matrix patches_of(const Pass& p, Matrix images) {
  const Window w = p.window;
  const Padded padded(w);
  const Index pixels = w.rows * w.columns;
  const Matrix patches = scratch(kPatches, images.rows * pixels, p.weights.rows);
  const bool has_padding = size(padded.whole) > size(padded.inner);
  if (has_padding) clear(padded.whole);
  for (Index image = 0; image < images.rows; image++) {
    const Matrix lines = rows_of(images.at(image), w.height, w.width * w.channels);
    if (has_padding) p.routines.copy(padded.inner, lines);
    each_line(w, patches.slice(image * pixels, pixels), has_padding ? padded.whole : lines,
              p.routines.copy);
  }
  return patches;
}

// The transpose of `patches_of`.
inline void sum_patches(const Pass& p, Matrix patches, Matrix images) {
  const Window w = p.window;
  const Padded padded(w);
  for (Index image = 0, pixels = w.rows * w.columns; image < images.rows; image++) {
    clear(padded.whole);
    each_line(w, patches.slice(image * pixels, pixels), padded.whole,
              [&](Matrix from, Matrix to) { p.routines.add(to, from); });
    p.routines.copy(rows_of(images.at(image), w.height, w.width * w.channels), padded.inner);
  }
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
    p.routines.multiply(pixels_of(p, p.y.slice(first, count)),
                        patches_of(p, p.x.slice(first, count)), p.weights, p.bias, p.activation);
  });
}

inline void convolve_back(const Pass& p) {
  const Groups groups(p);
  // Each share sums into a matrix of its own: the weights' gradient, and under it the bias's.
  const Index inputs = p.weights.rows, outputs = p.weights.columns, each = (inputs + 1) * outputs;
  std::vector<float> sums(groups.shares * each);
  groups.each(p.threads, [&](Index share, Index first, Index count) {
    const Matrix sum = rows_of(&sums[share * each], inputs + 1, outputs),
                 own = sum.slice(0, inputs);
    const Matrix g = before_activation(p, pixels_of(p, p.dy.slice(first, count)),
                                       pixels_of(p, p.y.slice(first, count)),
                                       {sum.at(inputs), 1, outputs, 0, 1});
    if (p.dweights.data) {
      const Matrix patches = patches_of(p, p.x.slice(first, count));
      p.routines.multiply(own, patches.transposed(), g, own, Activation::kLinear);
    }
    if (p.dx.data) {
      const Matrix dpatches = scratch(kPatches, g.rows, inputs);
      p.routines.multiply(dpatches, g, p.weights.transposed(), {}, Activation::kLinear);
      sum_patches(p, dpatches, p.dx.slice(first, count));
    }
  });
  p.routines.add({sums.data(), 1, each, 0, 1},
                 rows_of(sums.data() + each, groups.shares - 1, each));
  if (p.dweights.data) std::copy_n(sums.data(), inputs * outputs, p.dweights.data);
  if (p.dbias.data) std::copy_n(&sums[inputs * outputs], outputs, p.dbias.data);
}

}  // namespace jrl
