"""The ops, a file for each family. Each class is named as in TensorFlow, with its public function right below it."""
