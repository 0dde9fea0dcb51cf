// Steers the arm of small_board.py with its exported policy:  run_exported_policy policy.onnx
#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

int main(int count, char** arguments) try {
  Ort::Env environment;
  environment.DisableTelemetryEvents();
  Ort::Session policy(environment, count > 1 ? arguments[1] : "policy.onnx", Ort::SessionOptions{});

  // The tensors read these arrays, each a batch of one.
  float hand[] = {100, 400}, goal[] = {350, 150};
  const int64_t shape[] = {1, 2};
  auto memory = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeCPU);
  Ort::Value inputs[] = {Ort::Value::CreateTensor(memory, hand, 2, shape, 2),
                         Ort::Value::CreateTensor(memory, goal, 2, shape, 2)};
  const char *input_names[] = {"obs.hand", "obs.goal"}, *output_names[] = {"action"};

  for (int step = 0; step < 20; step++) {
    auto outputs = policy.Run({}, input_names, inputs, 2, output_names, 1);
    const float* action = outputs[0].GetTensorData<float>();
    // On a robot, its motors and sensors take the place of this line.
    for (int i : {0, 1}) hand[i] = std::clamp(hand[i] + action[i], 0.0f, 500.0f);
  }
  std::printf("%.0f mm from the goal\n", std::hypot(hand[0] - goal[0], hand[1] - goal[1]));
} catch (const Ort::Exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
