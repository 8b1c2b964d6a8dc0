#pragma once

namespace sampan {

/// AddressSanitizer knows the bounds and lifetimes only of blocks from malloc, so under it no
/// allocator may pad or recycle them.
#if defined(__SANITIZE_ADDRESS__)
inline constexpr bool kAddressSanitizer = true;
#elif defined(__has_feature)
inline constexpr bool kAddressSanitizer = __has_feature(address_sanitizer);
#else
inline constexpr bool kAddressSanitizer = false;
#endif

}  // namespace sampan
