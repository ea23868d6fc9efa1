kvproof_layer(spec SOURCES entries.cc page.cc USES kvproof::faults absl::str_format)
kvproof_embed(spec opening.md assertions.md)
