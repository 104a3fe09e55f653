"""Real Chromium and real react-native-sse against the simulated web and mobile devices."""
