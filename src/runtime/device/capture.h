// Graph capture. Nothing reaches the driver while a program is captured: its work is listed in the
// order given, which keeps every dependency between streams. A driver that has graphs of its own is
// shown the finished list, and for any other the list itself is replayed.
#pragma once

#include <memory>
#include <string>
#include <thread>
#include <unordered_map>
#include <vector>

#include "runtime/device/runtime.h"

namespace sampan::accel {

/// Whether a graph keeps alive the memory from outside its pool that it uses. If not, whoever
/// replays it makes sure of that memory.
enum class Holding : uint8_t { Storage, Nothing };

/// What has been captured. Guarded by the runtime's mutex.
class Capture {
 public:
  Capture(Stream& origin, PoolId pool, Holding holding);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  bool includes(const Stream& stream) const { return streams_.contains(&stream); }
  bool is_on_this_thread() const { return thread_ == std::this_thread::get_id(); }
  const Progress& progress(const Stream& stream) const { return streams_.at(&stream); }
  /// Makes `stream` part of the capture, with its later work after the given point.
  void follow(Stream& stream, const Progress& point);
  /// Keeps storage from outside the pool for as long as the graph lasts.
  void hold(const Ref<Storage>& storage);
  /// Moves the generator on, and returns where on the device each replay puts that draw's key.
  const std::byte* draw(const Generator& generator);
  [[noreturn]] void refuse(std::string_view action);

  Runtime& runtime;
  const PoolId pool;
  const uint64_t id = new_pool();

 private:
  friend class Graph;
  friend void add_work(Capture& capture, Stream& stream, Work work);

  struct Draw {
    Generator generator;
    /// In a capture, the state that it met. Afterwards `stream` counts from the state at the start.
    Generator::Key key;
    /// How far the whole graph moves the generator.
    uint64_t consumed = 0;
  };

  /// Returns the streams and generators to how they were.
  void stop();
  void build_native();
  void replay(Stream& stream);

  Stream& origin_;
  Holding holding_;
  std::thread::id thread_ = std::this_thread::get_id();
  std::map<const Stream*, Progress> streams_;
  std::string failure_;
  std::vector<Work> work_;
  std::unordered_map<Storage*, Ref<Storage>> held_;
  std::vector<Draw> draws_;
  std::vector<std::byte*> key_pages_;
  std::vector<Handle> native_;
  /// Has the scratch that kernels ask for while the native graphs are built.
  PoolId building_pool_ = new_pool();
  std::shared_ptr<Event> last_replay_;
};

class Graph {
 public:
  Graph() = default;
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;
  ~Graph();

  /// Starts capturing `stream`, with memory from `pool`, or from a new one if that is 0.
  void begin(Stream& stream, PoolId pool, Holding holding = Holding::Storage);
  /// Throws, and discards the graph, if the capture broke a rule.
  void end();
  /// On the current stream.
  void replay();
  /// Discards the graph, or the capture in progress.
  void reset();

  PoolId pool() const { return finished("pool").pool; }
  /// The number of launches and copies.
  size_t size() const { return finished("size").work_.size(); }

 private:
  Capture& finished(std::string_view caller) const;

  std::unique_ptr<Capture> capture_;
  bool capturing_ = false;
};

}  // namespace sampan::accel
