kvproof_layer(spec SOURCES entries.cc page.cc USES kvproof::contracts absl::str_format)
kvproof_embed(spec opening.md assertions.md)
