export { bundleOf, digestBesidesBundle, redefinedText } from './saving.ts'; // moved
