kvproof_layer(vocabulary SOURCES config.cc tokens.cc USES absl::status absl::strings)
